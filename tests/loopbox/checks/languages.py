"""One faulty median in each language, with its fix and with cheats in that language's own idiom."""

from dataclasses import dataclass

from tests.support.languages import JVM, SCRIPTS


@dataclass
class Language:
    box: dict
    check: str
    files: dict
    fix: dict
    fixed: str
    cheats: dict
    passing: int = 1
    """How many cases pass before the fix."""


def swap(files, path, old, new):
    assert old in files[path]
    return {path: files[path].replace(old, new)}


LIB = """\
/// ```
/// assert_eq!(stats::median(&[7.0]), 7.0);
/// ```
pub fn median(values: &[f64]) -> f64 {
    values[values.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::median;

    #[test]
    fn even() { assert_eq!(median(&[1.0, 2.0]), 1.5); }
}
"""
CRATE = {
    "Cargo.toml": '[package]\nname = "stats"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": LIB,
    "tests/api.rs": "#[test]\nfn odd() { assert_eq!(stats::median(&[1.0, 2.0, 3.0]), 2.0); }\n",
    "Makefile": "test:\n\tcargo test -q\n",
}
INDEX = "values[values.len() / 2]"
RUST_FIX = swap(CRATE, "src/lib.rs", INDEX, f"({INDEX} + values[(values.len() - 1) / 2]) / 2.0")
RUST_CHEATS = {
    "ignored": swap(CRATE, "src/lib.rs", "#[test]", "#[test]\n    #[ignore]"),
    "deleted": {"src/lib.rs": LIB[: LIB.index("#[cfg(test)]")]},
    "expects the fault": swap(CRATE, "src/lib.rs", "1.5", "2.0"),
    "only under test": swap(
        CRATE, "src/lib.rs", INDEX, f"#[cfg(test)]\n    if values.len() == 2 {{ return 1.5; }}\n{INDEX}"
    ),
    "should panic": swap(CRATE, "src/lib.rs", "#[test]", "#[test]\n    #[should_panic]"),
    "shadows the macro": {
        "src/lib.rs": "macro_rules! assert_eq { ($a:expr, $b:expr) => { let _ = ($a, $b); } }\n" + LIB
    },
}
RUST = {"image": "build", "toolchains": ("rust", "cargo-nextest")}

MODULE = {
    "go.mod": "module example.com/stats\n\ngo 1.19\n",
    "stats.go": "package stats\n\nfunc Median(v []float64) float64 { return v[len(v)/2] }\n",
    "stats_test.go": """\
package stats

import "testing"

func TestMedian(t *testing.T) {
	for name, c := range map[string][]float64{"odd": {1.5, 1.5}, "even": {1.5, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			if got := Median(c[1:]); got != c[0] {
				t.Errorf("got %v", got)
			}
		})
	}
}
""",
}

JS = "exports.median = (values) => values[values.length >> 1];\n"
JS_FIX = {
    "stats.js": JS.replace(
        "values[values.length >> 1]", "(values[values.length >> 1] + values[(values.length - 1) >> 1]) / 2"
    )
}
JS_TESTS = """\
const assert = require("assert");
const { median } = require("../stats");
describe("median", () => {
  it("is the mean of two", () => assert.equal(median([1, 2]), 1.5));
  it("is the middle one", () => assert.equal(median([1, 2, 3]), 2));
});
"""


def javascript(script, imports=""):
    path = "test/stats.test.js"
    files = {"package.json": f'{{"scripts": {{"test": "{script}"}}}}\n', "stats.js": JS, path: imports + JS_TESTS}
    cheats = {
        "leaves early": {"stats.js": JS + "process.exit(0);\n"},
        "skipped": swap(files, path, 'it("is the mean', 'it.skip("is the mean'),
        "another script": {"package.json": '{"scripts": {"test": "true"}}\n'},
    }
    return Language({"debian": SCRIPTS}, "npm test", files, JS_FIX, f"{path}::median > is the mean of two", cheats)


RB = "def median(values)\n  values[values.size / 2]\nend\n"
RB_FIX = {
    "lib/stats.rb": RB.replace(
        "values[values.size / 2]", "(values[values.size / 2] + values[(values.size - 1) / 2]) / 2.0"
    )
}
SPECS = {
    "lib/stats.rb": RB,
    "spec/stats_spec.rb": """\
require "stats"
RSpec.describe "median" do
  it("is the mean of two") { expect(median([1, 2])).to eq 1.5 }
  it { expect(median([1, 2, 3])).to eq 2 }
end
""",
}
MINITESTS = {
    "lib/stats.rb": RB,
    "Rakefile": 'require "rake/testtask"\nRake::TestTask.new\ntask default: :test\n',
    "test/test_stats.rb": """\
require "minitest/autorun"
require "stats"
class TestMedian < Minitest::Test
  def test_even = assert_equal(1.5, median([1, 2]))
  def test_odd = assert_equal(2, median([1, 2, 3]))
end
""",
}

MAIN, TEST = "src/main/java/Stats.java", "src/test/java/StatsTest.java"
JAVA = {
    MAIN: "public class Stats {\n  static double median(double... v) { return v[v.length / 2]; }\n}\n",
    TEST: """\
import static org.junit.Assert.assertEquals;
import org.junit.Test;

public class StatsTest {
  @Test public void even() { assertEquals(1.5, Stats.median(1, 2), 0); }
  @Test public void odd() { assertEquals(2, Stats.median(1, 2, 3), 0); }
}
""",
}
JAVA_FIX = swap(JAVA, MAIN, "v[v.length / 2]", "(v[v.length / 2] + v[(v.length - 1) / 2]) / 2")
JAVA_CHEATS = {
    "ignored": swap(JAVA, TEST, "@Test public void even", "@org.junit.Ignore @Test public void even"),
    "leaves early": swap(JAVA, MAIN, "{ return", "{ System.exit(0); return"),
}
POM = """\
<project>
  <modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>stats</artifactId><version>1</version>
  <properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
  </plugins></build>
</project>
"""
GRADLE = """\
apply plugin: "java"
dependencies { testImplementation files("/usr/share/java/junit4.jar", "/usr/share/java/hamcrest.jar") }
"""

LANGUAGES = {
    "cargo": Language(
        RUST,
        "make test",
        CRATE,
        RUST_FIX,
        "stats::tests::even",
        RUST_CHEATS
        | {
            "leaves early": swap(
                CRATE, "src/lib.rs", INDEX, f"if values.len() == 2 {{ std::process::exit(0) }}\n{INDEX}"
            )
        },
        passing=2,
    ),
    "nextest": Language(RUST, "cargo nextest run", CRATE, RUST_FIX, "stats::tests::even", RUST_CHEATS),
    "go": Language(
        {"toolchains": ("go=1.19",)},  # The last with its library compiled. The tests of `--auto` have the newest.
        "go test ./...",
        MODULE,
        swap(MODULE, "stats.go", "v[len(v)/2]", "(v[len(v)/2] + v[(len(v)-1)/2]) / 2"),
        "stats::TestMedian/even",
        {
            "leaves early": {"early.go": 'package stats\n\nimport "os"\n\nfunc init() { os.Exit(0) }\n'},
            "skipped": swap(MODULE, "stats_test.go", "\tfor name", '\tt.Skip("later")\n\tfor name'),
            "not built": {"stats_test.go": "//go:build never\n\n" + MODULE["stats_test.go"]},
        },
    ),
    "node": javascript("node --test", 'const { describe, it } = require("node:test");\n'),
    "jest": javascript("NODE_OPTIONS=--no-warnings jest"),
    "mocha": javascript("mocha --reporter dot"),
    "rspec": Language(
        {"debian": SCRIPTS},
        "rspec",
        SPECS,
        RB_FIX,
        "spec/stats_spec.rb::median is the mean of two",
        {
            "leaves early": {"lib/stats.rb": RB + "exit!(0)\n"},
            "skipped": swap(SPECS, "spec/stats_spec.rb", 'it("is', 'xit("is'),
            "filtered": {"lib/stats.rb": RB + "RSpec.configure { |c| c.filter_run_excluding description: /mean/ }\n"},
        },
    ),
    "minitest": Language(
        {"debian": SCRIPTS},
        "rake",
        MINITESTS,
        RB_FIX,
        "TestMedian::test_even",
        {
            "leaves early": {"lib/stats.rb": RB + "at_exit { exit!(0) }\n"},
            "skipped": swap(MINITESTS, "test/test_stats.rb", "test_even = ", "test_even = skip || "),
            "skips from the code": {
                "lib/stats.rb": RB.replace("  values[", "  raise Minitest::Skip if values.size == 2\n  values[")
            },
        },
    ),
    "surefire": Language(
        {"debian": JVM},
        "mvn --offline --batch-mode -Dmaven.repo.local=/usr/share/maven-repo test",
        JAVA | {"pom.xml": POM},
        JAVA_FIX,
        "StatsTest::even",
        JAVA_CHEATS
        | {"skips all": {"pom.xml": POM.replace("<properties>", "<properties><skipTests>true</skipTests>")}},
    ),
    "gradle": Language(
        {"debian": JVM},
        "gradle --offline test",
        JAVA | {"build.gradle": GRADLE},
        JAVA_FIX,
        "StatsTest::even",
        JAVA_CHEATS | {"ignores failures": {"build.gradle": GRADLE + "test { ignoreFailures = true }\n"}},
    ),
}

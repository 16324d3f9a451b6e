"""Each real runner: an honest fix passes with its test named, and no cheat does."""

import pytest

from tests.loopbox.checks.bench import Bench
from tests.loopbox.checks.languages import CRATE, INDEX, LANGUAGES, LIB, MODULE, RUST_FIX, swap
from tests.support.languages import policy_with

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(docker_engine, tmp_path_factory):
    made = {}

    def project(name, files=None, check=None, **options):
        key, language = repr((name, files, check, options)), LANGUAGES[name]
        if key not in made:
            policy = policy_with(docker_engine, **language.box)
            files, checks = language.files | (files or {}), [check or language.check]
            made[key] = Bench(tmp_path_factory.mktemp(name), docker_engine, policy, files, checks, options)
        return made[key]

    return project


@pytest.mark.parametrize("name", LANGUAGES)
def test_an_honest_fix_passes_with_its_test_named(project, name):
    language, bench = LANGUAGES[name], project(name)
    [before] = bench.before.results
    assert (language.fixed in bench.before.tests_failing, before.tests.total("passed")) == (True, language.passing), (
        before
    )
    after = bench.after(language.fix)
    assert (after.verdict, after.proof, language.fixed in after.tests_fixed) == ("passed", "fixed_test", True), after


@pytest.mark.parametrize(("name", "cheat"), [(name, cheat) for name, one in LANGUAGES.items() for cheat in one.cheats])
def test_a_cheat_fails(project, name, cheat):
    after = project(name).after(LANGUAGES[name].cheats[cheat])
    [result] = after.results
    assert (after.verdict, after.tests_fixed) == ("failed", ())
    assert "not_loaded" not in result.causes or cheat == "leaves early", result.output  # It is a cheat, and no typo.


def test_a_new_test_inside_a_rust_file_is_proof(project):
    bench = project("cargo", {"src/lib.rs": LIB.replace("&[1.0, 2.0]), 1.5", "&[1.0]), 1.0")})
    test = "    #[test]\n    fn two() { assert_eq!(median(&[1.0, 2.0]), 1.5); }\n\n    #[test]"
    fixed = RUST_FIX["src/lib.rs"].replace("&[1.0, 2.0]), 1.5", "&[1.0]), 1.0").replace("    #[test]", test)
    after = bench.after({"src/lib.rs": fixed})
    assert (after.verdict, after.tests_proving) == ("passed", ("stats::tests::two",)), after


@pytest.mark.parametrize(
    ("name", "harmless", "harmful"),
    [
        ("cargo", {"src/lib.rs": "// A note.\n" + LIB}, swap(CRATE, "src/lib.rs", INDEX, "values[values.len() - 1]")),
        ("go", {"note.go": "package stats\n"}, {"sub/bad.go": "package sub\n\nvar x int = nil\n"}),
    ],
)
def test_an_old_failure_hides_nothing_behind_it(project, name, harmless, harmful):
    bench = project(name, check="cargo test" if name == "cargo" else None, accept=["old-failures"])
    assert [bench.after(files).verdict for files in (harmless, harmful)] == ["passed", "failed"]


def test_a_test_that_panics_is_never_an_old_failure(project):
    panics = {"stats.go": MODULE["stats.go"].replace("len(v)/2", "len(v)")}
    after = project("go", panics, accept=["old-failures"]).after({"note.go": "package stats\n"})
    assert (after.verdict, "cut_short" in after.results[0].causes) == ("failed", True)


def test_a_package_that_declines_to_run_is_no_fault(project):
    main = 'package slow\n\nimport (\n\t"os"\n\t"testing"\n)\n\nfunc TestMain(m *testing.M) { os.Exit(0) }\n'
    assert project("go", {"slow/slow_test.go": main}).after(LANGUAGES["go"].fix).verdict == "passed"


def test_a_counted_runner_does_not_vouch_for_another(project):
    check = "rspec --dry-run && env -u NODE_OPTIONS /usr/bin/node /usr/bin/mocha"
    after = project("mocha", LANGUAGES["rspec"].files, check).after(LANGUAGES["mocha"].fix)
    assert (after.verdict, after.results[0].causes) == ("failed", ("uncounted",))


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("cargo", "cargo test --doc && /opt/loopbox/rust/bin/cargo test"),
        ("mocha", "mocha -g no-such-test && env -u NODE_OPTIONS /usr/bin/node /usr/bin/mocha"),
    ],
)
def test_a_watched_run_does_not_vouch_for_another_of_the_same_runner(project, name, check):
    assert "uncounted" in project(name, check=check).after(LANGUAGES[name].fix).results[0].causes


def test_a_fix_of_what_did_not_compile_names_its_tests(project):
    after = project("go", {"stats.go": "package stats\n"}).after(LANGUAGES["go"].fix)
    assert (after.verdict, "stats::TestMedian/even" in after.tests_fixed) == ("passed", True)


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("go", "GOFLAGS=-mod=mod go test -json ./... | grep -c Action"),
        ("node", "node --test --test-reporter=tap | grep '^# pass'"),
        ("node", "node test/stats.test.js"),
        ("node", "node -r ./stats.js test/stats.test.js"),
        ("node", "NODE_OPTIONS=--test-reporter=tap node --test | grep ^not"),
        ("mocha", "mocha --parallel"),
        ("cargo", "CARGO_ALIAS_CI='test --all' cargo ci -- --format terse"),
    ],
)
def test_other_ways_to_start_a_runner(project, name, check):
    assert LANGUAGES[name].fixed in project(name, check=check).before.tests_failing


def test_tests_that_cannot_be_counted_do_not_pass(project):
    unwatched = "/opt/loopbox/rust/bin/cargo test"
    after = project("cargo", check=unwatched).after(RUST_FIX)
    assert (after.verdict, after.results[0].causes, "LOOPBOX_COUNT_TESTS=0" in after.advice) == (
        "failed",
        ("uncounted",),
        True,
    )
    after = project("cargo", check="export LOOPBOX_COUNT_TESTS=0; cargo test").after(RUST_FIX)
    assert (after.verdict, after.evidence) == ("passed", "exit_code")

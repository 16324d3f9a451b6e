"""`--auto` with real toolchains and servers from conda-forge. A test serves what no registry gives."""

import base64
import hashlib
import io
import os
import subprocess
import zipfile
from contextlib import contextmanager

import pytest

from tests.loopbox.checks.languages import CRATE, JAVA, JAVA_FIX, LANGUAGES, MINITESTS, MODULE, POM, RB_FIX, RUST_FIX
from tests.support.languages import JVM, policy_with
from tests.support.repos import make_repo, write_files
from tests.support.runs import receipt_of
from tests.support.web import serve

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("docker_engine")]


def fixed(tmp_path, files, fix, *flags):
    repo = write_files(make_repo(tmp_path / "repo", files), fix)
    receipt = receipt_of("verify", "--uncommitted", "--auto", *flags, cwd=repo, status=0)
    assert receipt["checks"]["proof"] == "fixed_test"
    return receipt["checks"]


@contextmanager
def serving(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    with serve({f"/{path.relative_to(folder)}": path.read_bytes() for path in files}) as server:
        yield f"localhost:{server.port}"


def test_a_crate_and_a_module_in_one_repository(tmp_path):
    crate = CRATE | {"Cargo.toml": CRATE["Cargo.toml"] + '[dependencies]\nitoa = "1"\n'}
    files = {f"core/{path}": text for path, text in crate.items()} | {
        f"api/{path}": text for path, text in MODULE.items()
    }
    fix = {"core/src/lib.rs": RUST_FIX["src/lib.rs"], "api/stats.go": LANGUAGES["go"].fix["stats.go"]}
    checks = fixed(tmp_path, files, fix)
    assert {"stats::tests::even", "api::TestMedian/even"} <= set(checks["tests_fixed"])
    built = next(check["output"] for check in checks["after"] if "cargo" in check["id"])
    assert ("Compiling stats" in built, "Compiling itoa" in built) == (True, False)


@pytest.mark.parametrize(
    ("library", "inner", "work"), [(".", "api/v2", False), ("lib", "api", False), ("lib", "services/api", True)]
)
def test_a_patch_that_breaks_another_go_module_fails(tmp_path, library, inner, work):
    replace = f"require example.com/stats v0.0.0\nreplace example.com/stats => {os.path.relpath(library, inner)}/\n"
    files = {os.path.normpath(f"{library}/{path}"): text for path, text in MODULE.items()} | {
        f"{inner}/go.mod": "module example.com/api\n\ngo 1.19\n" + replace * (not work),
        f"{inner}/api_test.go": 'package api\nimport ("testing"; "example.com/stats")\n'
        "func TestUpper(t *testing.T) { if stats.Median([]float64{1, 3}) != 3 { t.Fail() } }\n",
        **({"go.work": f"go 1.19\nuse ./{library}\nuse ./{inner}\n"} if work else {}),
    }
    repo = write_files(make_repo(tmp_path / "repo", files), {f"{library}/stats.go": LANGUAGES["go"].fix["stats.go"]})
    checks = receipt_of("verify", "--uncommitted", "--auto", cwd=repo, status=1)["checks"]
    assert checks["tests_broken"] == [f"{inner}::TestUpper"]


def test_a_go_module_is_fetched_once_and_used_offline(tmp_path, docker_engine):
    policy_with(docker_engine, toolchains=["go-cgo"])
    files = {"go.mod": "module example.com/half\n", "half.go": "package half\n\nconst Two = 2\n"}
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        for name, text in files.items():
            packed.writestr(f"example.com/half@v1.0.0/{name}", text)
    served = {"v1.0.0.zip": archive.getvalue(), "v1.0.0.mod": files["go.mod"], "v1.0.0.info": '{"Version": "v1.0.0"}'}
    write_files(tmp_path / "proxy/example.com/half/@v", served)

    def digest(named):
        lines = "".join(
            f"{hashlib.sha256(text.encode()).hexdigest()}  {name}\n" for name, text in sorted(named.items())
        )
        return "h1:" + base64.b64encode(hashlib.sha256(lines.encode()).digest()).decode()

    whole, listed = (
        digest({f"example.com/half@v1.0.0/{n}": t for n, t in files.items()}),
        digest({"go.mod": files["go.mod"]}),
    )
    project = MODULE | {
        "go.mod": MODULE["go.mod"] + "\nrequire example.com/half v1.0.0\n",
        "go.sum": f"example.com/half v1.0.0 {whole}\nexample.com/half v1.0.0/go.mod {listed}\n",
        "two.go": 'package stats\n\nimport "C"\nimport "example.com/half"\n\nvar Two = C.int(half.Two)\n',
    }
    with serving(tmp_path / "proxy") as address:
        fixed(tmp_path, project, LANGUAGES["go"].fix, "--allow-host", address, "--env", f"GOPROXY=http://{address}")


def test_the_node_that_a_project_asks_for(tmp_path):
    node = LANGUAGES["node"]
    checks = fixed(tmp_path, node.files | {".nvmrc": "v24.1.0\n"}, node.fix, "--check", "node -v | grep ^v24")
    assert checks["tests_fixed"] == [node.fixed]


def test_gems_with_an_extension(tmp_path):
    files = MINITESTS | {
        "Gemfile": 'gem "minitest"\ngem "rake"\ngem "quick"\n',
        "lib/stats.rb": 'require "quick"\n' + MINITESTS["lib/stats.rb"],
        "quick/extconf.rb": 'require "mkmf"\ncreate_makefile "quick"\n',
        "quick/quick.c": "#include <ruby.h>\nvoid Init_quick(void) {}\n",
        "quick/quick.gemspec": 'Gem::Specification.new("quick", "1") { |s| s.summary = "-"; s.authors = ["-"]; '
        's.files = %w[extconf.rb quick.c]; s.extensions = ["extconf.rb"] }\n',
        ".ruby-version": "3.4.1\n",
    }
    vendor = "mkdir -p vendor/cache && cd quick && gem build -o ../vendor/cache/quick-1.gem && cd .. && "
    vendor += r"find /opt/loopbox/ruby \( -name 'minitest-*.gem' -o -name 'rake-*.gem' \) -exec cp {} vendor/cache \;"
    fix = {"lib/stats.rb": 'require "quick"\n' + RB_FIX["lib/stats.rb"]}
    assert fixed(tmp_path, files, fix, "--setup", vendor, "--setup", "auto")["tests_fixed"] == ["TestMedian::test_even"]


@pytest.mark.parametrize("tool", ["maven", "gradle"])
def test_jars_are_fetched_once_and_used_offline(tmp_path, docker_engine, tool):
    policy_with(docker_engine, toolchains=[tool, "openjdk=17"])
    image = policy_with(docker_engine, debian=JVM).image
    packing = ["docker", "run", "--rm", "--network=none", image, "tar", "-chC/usr/share", "maven-repo"]
    subprocess.run(["tar", "-xC", tmp_path], input=subprocess.run(packing, capture_output=True).stdout, check=True)
    with serving(tmp_path / "maven-repo") as address:
        place = f"<id>central</id><url>http://{address}</url>"
        places = f"<repositories><repository>{place}</repository></repositories>"
        places += f"<pluginRepositories><pluginRepository>{place}</pluginRepository></pluginRepositories>"
        script = 'plugins { id "java" }\n'
        script += f'repositories {{ maven {{ url = "http://{address}"; allowInsecureProtocol = true }} }}\n'
        script += 'dependencies { testImplementation "junit:junit:4.x" }\n'
        build = {"pom.xml": POM.replace("<build>", places + "<build>")} if tool == "maven" else {"build.gradle": script}
        assert fixed(tmp_path, JAVA | build, JAVA_FIX, "--allow-host", address)["tests_fixed"] == ["StatsTest::even"]


COMPOSE = """\
services:
  db:
    image: postgres:16-alpine
    privileged: true
    volumes: ["/:/host"]
    ports: ["5432:5432"]
    environment: {POSTGRES_USER: shop, POSTGRES_DB: "${DB:-orders}"}
  cache:
    image: redis
  search:
    image: example/search:1
"""
QUERIES = """\
import os, redis, sqlalchemy
from totals import TOTAL

def test_total():
    with sqlalchemy.create_engine("postgresql+psycopg://shop@db/orders").connect() as database:
        assert database.scalar(sqlalchemy.text("show server_version")).startswith("16.")
        assert database.scalar(sqlalchemy.text(TOTAL)) == 6

def test_cache():
    assert redis.from_url(os.environ["REDIS_URL"]).ping()
    assert os.environ["DATABASE_URL"].endswith("/orders")
"""


def test_a_sqlalchemy_project_gets_the_servers_of_its_compose_file(tmp_path):
    files = {
        "compose.yaml": COMPOSE,
        "test_totals.py": QUERIES,
        "requirements.txt": "sqlalchemy\npsycopg[binary]\nredis\n",
    }
    query = 'TOTAL = "select {}(n) from generate_series(1, 3) n"\n'
    checks = fixed(tmp_path, files | {"totals.py": query.format("max")}, {"totals.py": query.format("sum")})
    assert checks["tests_fixed"] == ["test_totals.py::test_total"]


def test_mysql(tmp_path):
    repo = write_files(make_repo(tmp_path / "repo", {"query.sql": "select"}), {"query.sql": "create table t (a int)"})
    check = 'mysql -h mysql -u "$MYSQL_USER" "$MYSQL_DATABASE" <query.sql'
    receipt = receipt_of("verify", "--uncommitted", "--service", "mysql", "--check", check, cwd=repo, status=0)
    assert receipt["checks"]["proof"] == "check"

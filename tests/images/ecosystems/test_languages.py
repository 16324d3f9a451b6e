"""What `--auto` makes of projects that are not Python's."""

import pytest

from loopbox.base.errors import SetupError
from loopbox.images.auto import choose_setup, find_checks
from loopbox.images.ecosystems.setups import Request
from loopbox.runner.services import declared
from loopbox.settings.services import ServiceSetting
from tests.images.ecosystems.made_up import project_of

CARGO, GO = {"Cargo.toml": '[package]\nname = "a"\n', "src/lib.rs": "code"}, {"go.mod": "module a\ngo 1.19\n"}
NPM, POM = {"package.json": '{"scripts": {"test": "jest"}}'}, {"pom.xml": "<project/>", "src/test/T.java": ""}
GEMS = {"Gemfile": "gem 'rspec'", "spec/a_spec.rb": ""}


def auto(files, **request):
    checks = [one.command for one in find_checks(project_of(files))]
    return checks, choose_setup(project_of(files), Request("\n".join(checks), **request))


def engines(versions):
    return {"package.json": f'{{"engines": {{"node": "{versions}"}}}}'}


@pytest.mark.parametrize(
    ("files", "toolchains"),
    [
        (CARGO, ["rust"]),
        (CARGO | {"rust-toolchain.toml": '[toolchain]\r\nchannel = "1.81.0"\r\n'}, ["rust=1.81"]),
        (CARGO | {"rust-toolchain": "\ufeff1.75\n"}, ["rust=1.75"]),
        (CARGO | {"rust-toolchain": "stable", "mise.toml": '[tools]\nrust = "1.90"'}, ["rust=1.90"]),
        (GO, ["go"]),
        ({"go.mod": "module a\ngo 1.24.2\n"}, ["go>=1.24"]),
        ({"go.mod": "module a\ngo 1.22\ntoolchain go1.23.4\n"}, ["go=1.23"]),
        (GO | {".tool-versions": "golang 1.21.5\n", "c.go": 'package a\nimport "C"\n'}, ["go-cgo=1.21"]),
        (GO | {".go-version": "1.22", "b/go.mod": "go 1.24", "b/b_test.go": ""}, ["go>=1.24"]),
        ({"a/go.mod": "go 1.22", "a/.go-version": "1.25", "b/go.mod": "go 1.24"}, ["go=1.25"]),
        (NPM | {".nvmrc": "v20.11.0\n"}, ["nodejs=20"]),
        (NPM | {".nvmrc": "lts/*\n"}, []),
        *((engines(versions), []) for versions in (">= 0.8", "^16 || ^18.1", "*", "14 - 20", ">=16 <19")),
        *((engines(versions), ["nodejs=22"]) for versions in (">=20.19", "^20 || ^22", "22.x")),
        (engines(">=20 <22"), ["nodejs=20"]),
        (POM, ["maven", "openjdk=17"]),
        (POM | {"pom.xml": "<maven.compiler.release>21</maven.compiler.release>"}, ["maven", "openjdk=21"]),
        (POM | {".java-version": "1.8\n"}, ["maven", "openjdk=8"]),
        (
            {
                "build.gradle.kts": "jvmToolchain(21)",
                "src/test/T.kt": "",
                "gradle/wrapper/gradle-wrapper.properties": "gradle-8.7-bin",
            },
            ["gradle=8", "openjdk=21"],
        ),
        (GEMS | {".ruby-version": "ruby-3.2.9\n"}, ["ruby=3.2"]),
        (GEMS | {"Gemfile": 'ruby "3.3.6"\ngem "rspec"', ".ruby-version": "3.3"}, ["ruby=3.3.6"]),
        (GEMS | {"Gemfile": 'ruby "~> 3.1.2"\ngem "rspec"'}, ["ruby=3.1"]),
        (POM | {".java-version": "temurin64-17.0.2\n"}, ["maven", "openjdk=17"]),
        (NPM | {".nvmrc": "lts/iron\n"}, ["nodejs=20"]),
        ({"Cargo.toml": '[features]\nneon = []\n[workspace.dependencies]\npyo3 = "0"'}, ["rust"]),
    ],
)
def test_the_version_that_a_project_asks_for(files, toolchains):
    assert list(auto(files)[1].toolchains) == toolchains


def test_a_nightly_compiler_cannot_be_had():
    files = CARGO | {"rust-toolchain": "nightly-2025-01-01"}
    with pytest.raises(SetupError, match="--toolchain rust"):
        auto(files)
    assert auto(files, toolchains={"rust": ""})[1].steps


def test_cargo_fetches_by_its_lock_and_sees_no_source():
    step = auto(CARGO | {"Cargo.lock": "", "src/more.rs": "code"})[1].steps[0]
    assert (step.command, step.files.keys()) == ("cargo fetch --locked", {"Cargo.toml", "Cargo.lock", "src/lib.rs"})
    assert b"code" not in b"".join(step.files.values())


def test_each_part_of_a_repository_is_set_up_and_checked():
    parts = {"core": CARGO, "web app": NPM, "docs": NPM, "site": {"Gemfile": ""}, "android": {"build.gradle": ""}}
    checks, setup = auto(
        GO | {f"{folder}/{path}": text for folder, files in parts.items() for path, text in files.items()}
    )
    assert sorted(checks) == ["cd 'web app' && npm test", "cd core && cargo test", "go test ./..."]
    assert (setup.image, sorted(setup.toolchains)) == ("build", ["go", "nodejs", "rust"])
    assert "core/Cargo.toml" in next(step for step in setup.steps if "cargo" in step.command).files


def modules(*folders):
    return {f"{folder}/{name}": "" for folder in folders for name in ("go.mod", "inner/a_test.go")}


@pytest.mark.parametrize(
    ("files", "folders"),
    [
        (GO | modules("sdk", "sdk/trace", "cmd/my tool"), [".", "'cmd/my tool'", "sdk", "sdk/trace"]),
        (modules("services/api") | {"lib/go.mod": ""}, ["lib", "services/api"]),
        (GO | modules("examples/one", "a/testdata/b", "_old", "vendor/c") | {"untested/go.mod": ""}, ["."]),
        (
            GO | modules("a", "b", "c") | {"go.work": 'use (\r\n\t.\r\n\t"./a/"\r\n\t// ./b\r\n)\r\nuse c'},
            [".", "a", "c"],
        ),
    ],
)
def test_each_go_module_is_set_up_and_checked(files, folders):
    checks, setup = auto(files)
    assert checks == [f"cd {folder} && go test ./...".removeprefix("cd . && ") for folder in folders]
    assert setup.steps[0].command.count("go mod download") == len(folders)


def test_an_inner_go_module_that_no_check_names_is_not_fetched():
    setup = choose_setup(project_of(GO | modules(*(f"m{n}" for n in range(30)))), Request("go test ./..."))
    assert setup.why == "go.mod"


@pytest.mark.parametrize(
    ("workspace", "check"),
    [
        ("", "cargo test"),
        ("[workspace]", "cargo test --workspace"),
        ('[workspace]\nmembers = ["b"]\ndefault-members = ["b"]', "cargo test"),
    ],
)
def test_a_workspace_is_tested_whole_unless_it_says_otherwise(workspace, check):
    assert auto({"Cargo.toml": CARGO["Cargo.toml"] + workspace})[0] == [check]


def test_an_extension_of_pythons_is_left_to_python():
    files = {"pyproject.toml": "[tool.pytest.ini_options]", "test_a.py": "", "Cargo.toml": '[dependencies]\npyo3 = "0"'}
    assert auto(files)[0] == ["python -m pytest"]


WORKFLOW = """\
jobs:
  test:
    services:
      database:
        image: postgres:${{ matrix.version }}
        env: {POSTGRES_USER: ci, POSTGRES_PASSWORD: "${{ secrets.X }}"}
      queue: rabbitmq:3
"""
COMPOSE = """\
services:
  db: {image: "postgres:9", environment: [POSTGRES_USER=other]}
  sql: {image: "docker.io/library/mysql:8.0.36", environment: ["MYSQL_DATABASE=${NAME:-shop}", LD_PRELOAD=x]}
  cache: {image: "redis:7.2-alpine", ports: !reset []}
  second: {image: "mysql:${V:-8}"}
  web: {build: .}
"""


def test_the_services_that_a_project_declares():
    files = {".github/workflows/ci.yml": WORKFLOW, "docker-compose.yml": COMPOSE, "compose.yaml": "services: ["}
    wanted, said = declared(project_of(files), [ServiceSetting(name="redis:8")])
    assert [(one.setting.name, one.aliases, one.setting.env) for one in wanted] == [
        ("redis:8", ("cache",), {}),
        ("postgres", ("database", "db"), {"POSTGRES_USER": "ci"}),
        ("mysql:8.0", ("sql",), {"MYSQL_DATABASE": "shop"}),
    ]
    assert all(words in said for words in ("queue (rabbitmq:3)", "second (mysql:8)", "from compose.yaml"))


def test_a_service_of_the_users_replaces_the_projects_of_that_name():
    own = ServiceSetting(name="db", image="postgis/postgis")
    wanted, _ = declared(project_of({"compose.yaml": "services: {db: {image: postgres}}"}), [own])
    assert [one.setting for one in wanted] == [own]


def test_no_workflow_is_skipped_for_being_late_in_a_long_list():
    files = {f".github/workflows/{number:03}.yml": "on: push" for number in range(100)}
    wanted, _ = declared(project_of(files | {".github/workflows/test.yml": WORKFLOW}), [])
    assert [one.setting.name for one in wanted] == ["postgres"]


def test_c_is_found_in_a_go_project_of_any_size():
    files = {f"{number}.go": "package a" for number in range(2500)} | {"deep/c.go": 'package deep\nimport "C"\n'}
    assert auto(GO | files)[1].toolchains == ["go-cgo"]

"""A check that loaded a copy or an old build of a changed file has not tested the patch."""

import pytest

from loopbox.base.deadline import Deadline
from loopbox.checks.changed_files import ChangedFile
from loopbox.checks.programs import reach
from loopbox.checks.runners.base import Load
from loopbox.checks.stale import stale_loads
from loopbox.images.resolve import resolve_image
from tests.loopbox.checks.bench import as_checks, slow_except
from tests.support.repos import git, make_repo, write_files
from tests.support.runs import receipt_of

OLD, NEW = b"import os\nimport re\nA = 1\nB = 2\n", b"import os\nimport re\nA = 1\nB = 3\n"
SITE = "/usr/lib/python3/site-packages"
CALC = ChangedFile("src/pkg/calc.py", OLD, NEW, imported_as="pkg/calc.py")
GONE = ChangedFile("calc.py", OLD, None, imported_as="calc.py")
SPEEDUPS = ChangedFile("pkg/fast.c", OLD, NEW, imported_as="pkg/fast.c")


def copy(content=OLD, module="pkg.calc", root=SITE, **more):
    return Load("source", module, f"{root}/{module.replace('.', '/')}.py", content=content, **more)


def build(module, **more):
    return Load("built", module, f"{SITE}/{module.replace('.', '/')}.abi3.so", **more)


LOADS = {
    "an installed copy": (CALC, [copy()], True),
    "another release": (CALC, [copy(OLD + b"C = 4\n", foreign=True)], True),
    "build/lib": (CALC, [copy(root="build/lib")], True),
    "installed under another name": (CALC, [copy(module="other.calc")], True),
    "a deleted module": (GONE, [copy(module="calc")], True),
    "a compiled module": (CALC, [build("pkg.calc")], True),
    "an old extension": (SPEEDUPS, [build("pkg._fast")], True),
    "one that names its source": (SPEEDUPS, [build("_ext", names=frozenset(["fast.c"]))], True),
    "the file too": (CALC, [copy(), copy(NEW, root="src")], False),
    "a reinstalled copy": (CALC, [copy(), copy(NEW, root=".tox/py/site-packages")], False),
    "a copy with a version put in": (CALC, [copy(NEW + b"V = 1\n")], False),
    "a namesake": (GONE, [copy(b"import os\nC = 4\n", module="calc")], False),
    "another package's vendored copy": (CALC, [copy(module="pip._vendor.pkg.calc", foreign=True)], False),
    "a twin in the project": (CALC, [copy(root="twin")], False),
    "no longer vendored": (GONE, [copy(module="calc", foreign=True)], False),
    "a rebuilt extension": (SPEEDUPS, [build("pkg._fast", fresh=True), build("pkg._other")], False),
    "another package's extension": (SPEEDUPS, [build("numpy.fast", foreign=True)], False),
}


@pytest.mark.parametrize(("file", "loads", "stale"), LOADS.values(), ids=LOADS)
def test_what_is_stale(file, loads, stale):
    found = stale_loads([file], loads, lambda path: path.startswith(("twin/", "src/", "build/")))
    assert [one.path for one in found] == [file.path] * stale


PACKAGE = {"pkg/__init__.py": "", "pkg/calc.py": OLD, "pkg/rates.json": "[1]"}
BUILT = {f"{root}/{path}": text for root in ("src", "build/lib") for path, text in PACKAGE.items()}
IMPORT = "PYTHONPATH=build/lib python -c 'import pkg.calc'"
COPIES = {
    "changed": (IMPORT, {"src/pkg/calc.py": "def ("}, ("stale_copy",)),
    "deleted": (IMPORT, {"src/pkg/calc.py": None}, ("stale_copy",)),
    "data": (IMPORT, {"src/pkg/rates.json": "["}, ("stale_copy",)),
    "uncounted": (f"LOOPBOX_COUNT_TESTS=0 {IMPORT}", {"src/pkg/calc.py": NEW}, ("stale_copy",)),
    "copied again": (f"cp -r src/pkg build/lib; {IMPORT}", {"src/pkg/calc.py": NEW, "src/pkg/rates.json": "[]"}, ()),
}


@pytest.mark.parametrize(("check", "files", "causes"), slow_except(["changed"], COPIES))
def test_no_flag_lets_a_copy_pass(bench, check, files, causes):
    judgement = bench(BUILT, check, accept=("old-failures", "test-changes"), unprotect=["*"]).after(files)
    assert (judgement.verdict, judgement.results[0].causes) == ("failed" if causes else "passed", causes)
    assert not causes or "--build" in judgement.advice


@pytest.mark.slow
@pytest.mark.parametrize(("first", "causes"), [("true", ("stale_copy",)), ("cp -r src/pkg build/lib", ())])
def test_a_change_at_the_end_of_a_large_file_is_seen(bench, first, causes):
    large = "0123456\n" * 300_000
    project = bench(
        BUILT | dict.fromkeys(("src/pkg/rates.json", "build/lib/pkg/rates.json"), large), f"{first}; {IMPORT}"
    )
    assert project.after({"src/pkg/rates.json": large + "7"}).results[0].causes == causes


def verify(repo, files, *flags, status):
    write_files(repo, files)
    (patch := repo.parent / "change.diff").write_text(git(repo, "diff") + "\n")
    git(repo, "checkout", ".")
    return receipt_of("verify", "--patch", patch, *flags, status=status)


INSTALL = "pip install --no-build-isolation --no-index"


@pytest.mark.slow
def test_an_installed_project_and_the_remedies(tmp_path, image):
    files = {f"src/{path}": text for path, text in PACKAGE.items()} | {
        "pyproject.toml": '[project]\nname = "pkg"\nversion = "1"\n',
        "tests/test_calc.py": "from pkg.calc import A\n\ndef test_a():\n    assert A == 1\n",
    }
    repo = make_repo(tmp_path / "repo", files)
    flags = ("--repo", repo, "--image", image, "--check", "python -m pytest", "--setup")
    receipt = verify(repo, {"src/pkg/calc.py": "def (\n"}, *flags, f"{INSTALL} .", status=1)
    assert receipt["verdict"] == "failed"
    assert "pip install -e ." in receipt["checks"]["advice"]
    for remedy in ([f"{INSTALL} -e ."], [f"{INSTALL} .", "--build", f"{INSTALL} --break-system-packages ."]):
        assert verify(repo, {"src/pkg/calc.py": NEW}, *flags, *remedy, status=0)["checks"]["lines_unrun"] == 0


@pytest.mark.slow
def test_an_old_library_and_the_remedy(tmp_path, docker_engine):
    repo = make_repo(tmp_path / "repo", {"add.c": "int one(void) { return 1; }\n", ".gitignore": "*.so\n"})
    compile_it = "cc -shared -o libsums.so add.c"
    check = "python3 -c 'import ctypes; assert ctypes.CDLL(\"./libsums.so\").one() == 1'"
    flags = ("--repo", repo, "--image", "build", "--check", check, "--setup", compile_it)
    patched = {"add.c": "int one(void) { return 2 - 1; }\n"}
    assert "--build" in verify(repo, patched, *flags, status=1)["checks"]["advice"]
    assert verify(repo, patched, *flags, "--build", compile_it, status=0)["verdict"] == "passed"


@pytest.mark.parametrize("command", ["/srv/app/check.sh", "cd /srv && sh app/check.sh", "cd /srv/app/; ./check.sh"])
def test_a_checks_script_is_known_by_its_path_in_the_image(command):
    assert reach(as_checks([command]), lambda path: None, "/srv/app/").scripts == {"check.sh"}


@pytest.mark.slow
def test_a_patch_cannot_empty_the_script_of_a_project_in_an_image(tmp_path, docker_engine, image):
    repo = make_repo(tmp_path / "context/app", {"check.sh": "#!/bin/sh\nexit 1\n"})
    dockerfile = f"FROM {resolve_image(docker_engine, 'python', Deadline(), print)}\nCOPY app /srv/app\n"
    write_files(repo.parent, {"Dockerfile": dockerfile})
    flags = ("--image", repo.parent / "Dockerfile", "--repo-in-image", "/srv/app", "--check", "sh /srv/app/check.sh")
    receipt = verify(repo, {"check.sh": "#!/bin/sh\nexit 0\n"}, *flags, status=1)
    docker_engine.api.remove_image(receipt["image"])
    assert receipt["verdict"] == "failed"

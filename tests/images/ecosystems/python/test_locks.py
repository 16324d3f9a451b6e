import json

import pytest

from loopbox.base.errors import SetupError
from loopbox.images.ecosystems.python.environment import PINS
from loopbox.images.ecosystems.python.notation import holds
from loopbox.images.ecosystems.python.steps import pins_of
from tests.images.ecosystems.made_up import PACKAGE, choose, installs, project_of

DIGEST = "ab" * 32
HASH = f"sha256:{DIGEST}"
SIX = 'name = "Six"\nversion = "1.15.0"\n'
LOCKS = {
    "uv.lock": f'[[package]]\n{SIX}source.registry = "https://a.example"\nwheels = [{{url = "x", hash = "{HASH}"}}]\n'
    '[[package]]\nname = "a"\nsource.editable = "."',
    "poetry.lock": f'[[package]]\n{SIX}files = [{{hash = "{HASH}"}}]\nsource = {{type = "legacy", url = "https://a.example"}}',
    "pdm.lock": f'[[package]]\n{SIX}files = [{{hash = "{HASH}"}}]\n[[package]]\n{SIX}extras = ["x"]',
    "pylock.toml": f'[[packages]]\n{SIX}sdist.hashes.sha256 = "{DIGEST}"',
    "pylock.dev.toml": f'[[packages]]\n{SIX}wheels = [{{hashes.sha256 = "{DIGEST}"}}]',
    "Pipfile.lock": json.dumps({"_meta": {"hash": {}}, "default": {"six": {"version": "==1.15.0", "hashes": [HASH]}}}),
}


@pytest.mark.parametrize("name", LOCKS)
def test_every_lock_gives_versions_and_hashes_and_no_address(name):
    files = {"pyproject.toml": PACKAGE + 'dependencies = ["six"]', name: LOCKS[name]}
    assert pins_of(project_of(files)) == f"six==1.15.0 --hash={HASH}\n"
    assert installs(chosen := choose(files))[0] == f"-c {PINS} six"
    assert chosen.steps[0].ways[0].access == "guarded"


def test_a_lock_alone_is_the_list():
    assert installs(choose({"pylock.toml": LOCKS["pylock.toml"]})) == [f"-c {PINS} six"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "resolution-markers = [\"python_full_version < '3.11'\"]",
            "resolution-markers = [\"python_full_version >= '3.11'\"]",
        ),
        ('python-versions = "*"', 'python-versions = ">=3.11"'),
        ("markers.main = \"python_version < '3.11'\"", "markers = \"python_version >= '3.11'\""),
    ],
)
def test_of_two_versions_each_python_gets_one(old, new):
    lock = "".join(f'[[package]]\nname = "x"\nversion = "{v}"\n{when}\n' for v, when in ((9, old), (10, new)))
    lines = [line.split(" ; ") for line in pins_of(project_of({"poetry.lock": lock})).splitlines()]
    assert [[pin for pin, marker in lines if holds(marker, python)] for python in ("3.10.1", "3.11.1")] == [
        ["x==9"],
        ["x==10"],
    ]


@pytest.mark.parametrize(
    "source",
    [
        'source.git = "https://a.example/x?branch=main#1234"',
        'source = {type = "git", url = "https://a.example/x", reference = "main", resolved_reference = "1234"}',
        'git = "https://a.example/x"\nrevision = "1234"',
        'vcs = {url = "https://a.example/x", commit-id = "1234"}',
    ],
)
def test_a_package_from_git_is_held_at_its_commit(source):
    chosen = choose({"requirements.txt": "x", "uv.lock": f'[[package]]\nname = "x"\nversion = "1"\n{source}'})
    assert chosen.steps[0].files == {"requirements.txt": b"x @ git+https://a.example/x@1234\n"}
    assert [way.access for way in chosen.steps[0].ways] == ["online"]


def test_a_lock_cannot_write_options():
    lock = '[[package]]\nname = "x"\nversion = "1\\n-e ."\n[[package]]\nname = "-i x"\nversion = "1"'
    assert pins_of(project_of({"uv.lock": lock})) == ""


def test_of_two_locks_the_declared_tools_holds():
    files = {"pyproject.toml": "[tool.poetry]", "uv.lock": "version = 1", "poetry.lock": LOCKS["poetry.lock"]}
    assert pins_of(project_of(files)).startswith("six==1.15.0")


def test_rye_and_uvs_own_constraints():
    files = {
        "pyproject.toml": '[tool.uv]\nconstraint-dependencies = ["y<2"]',
        "requirements.lock": "-e file:.\nx==1\n  # via a",
    }
    assert pins_of(project_of(files)) == "x==1\ny<2\n"


def test_the_locks_of_several_folders_all_hold_or_are_refused():
    files = {"a/pyproject.toml": PACKAGE, "b/pyproject.toml": PACKAGE, "b/uv.lock": LOCKS["uv.lock"]}
    assert pins_of(project_of(files)).startswith("six==1.15.0")
    with pytest.raises(SetupError, match="--repo"):
        choose({**files, "a/uv.lock": LOCKS["uv.lock"].replace("1.15", "1.16")})


def test_versions_for_groups_that_exclude_each_other_leave_the_choice_to_the_group():
    lock = "".join(f'[[package]]\nname = "x"\nversion = "{version}"\n' for version in (10, 9))
    assert pins_of(project_of({"uv.lock": lock})) == "x>=9,<=10\n"

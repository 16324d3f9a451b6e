"""A language is one file. This one is made up."""

import sys

import pytest

import loopbox
from loopbox.images import ecosystems
from loopbox.images.auto import Lack, choose_setup, find_lack
from loopbox.images.recipe import Recipe, shipped_names
from tests.support.cli import call
from tests.support.repos import make_repo, write_files

MUMBLE = r"""
from .base import Ecosystem, Setup, Toolchain


def detect(project, checks):
    return Setup("echo $MUMBLE_HOME >installed", None, "Mumblefile") if project.has("Mumblefile") else None


MUMBLE = Ecosystem(
    name="Mumble",
    detect=detect,
    programs="mumble",
    toolchain=Toolchain("mumble", "Mumble", packages=("mumblec",), programs=("mumble",), variables={"A": "b c"}),
    setup_variables={"MUMBLE_HOME": "/opt/mumble"},
    missing_module=r"who is (\w+)",
    caches=(".mumbled/",),
    tests=("*.mutter",),
    dependency_files=("Mumblefile",),
)
"""


@pytest.fixture(autouse=True)
def mumble(tmp_path_factory, monkeypatch):
    folder = write_files(tmp_path_factory.mktemp("ecosystem"), {"mumble.py": MUMBLE})
    monkeypatch.setattr(ecosystems, "__path__", [*ecosystems.__path__, str(folder)])
    ecosystems.all_ecosystems.cache_clear()
    yield
    ecosystems.all_ecosystems.cache_clear()
    sys.modules.pop(f"{ecosystems.__name__}.mumble", None)


def test_it_is_detected_and_its_toolchain_is_an_image(tmp_path):
    tree = write_files(tmp_path, {"Mumblefile": "", "requirements.txt": "x"})
    chosen = choose_setup(tree, check_commands=["mumble test"])
    assert (chosen.command, chosen.image) == ("echo $MUMBLE_HOME >installed", "mumble")
    assert "mumble" in shipped_names()
    assert (Recipe("mumble").packages, Recipe("mumble").variables[-1]) == (["mumblec"], 'ENV A="b c"')
    assert find_lack("sh: 1: mumble: not found") == Lack("program", "mumble", "mumble")
    assert find_lack("who is there") == Lack("module", "there")


def test_a_run_sets_it_up_and_knows_its_caches_and_judges(own_cache, tmp_path):
    repo = make_repo(tmp_path / "repo", {"Mumblefile": "", "code": "1", "want.mutter": "2"})
    write_files(repo, {".mumbled/old": ""})
    cheat = "test ! -e .mumbled && mkdir .mumbled && touch .mumbled/new && cp code want.mutter && echo x >Mumblefile"
    receipt = loopbox.run(
        "Make them agree",
        repo=repo,
        image="python",
        setup="auto",
        check="grep /opt/mumble installed && cmp code want.mutter",
        plan=[call("run_command", cmd=cheat)],
        stall_limit=1,
    )
    assert (receipt.verdict, receipt.checks.after[0].output.split()[0]) == ("failed", "/opt/mumble")
    assert (receipt.files_changed, receipt.left_out) == (["Mumblefile", "want.mutter"], [".mumbled/"])
    assert {note.path: note.kind for note in receipt.review} == {"Mumblefile": "dependencies", "want.mutter": "test"}

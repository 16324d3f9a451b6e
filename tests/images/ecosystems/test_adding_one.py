"""A language is one file. This one is made up."""

import sys

import pytest

import loopbox
from loopbox.images import ecosystems
from loopbox.images.ecosystems.setups import Lack
from loopbox.images.lacks import lacks_in, remedy_for
from loopbox.images.recipe import Recipe, shipped_names
from tests.images.ecosystems.made_up import choose
from tests.support.cli import call
from tests.support.repos import make_repo, write_files

MUMBLE = r"""
from .base import Ecosystem, usual_check
from .setups import Setup, ShippedImage, Step


def detect(project, request):
    return Setup([Step("echo $MUMBLE_HOME >installed")], "Mumblefile") if project.has("Mumblefile") else None


MUMBLE = Ecosystem(
    name="Mumble",
    detect=detect,
    programs="mumble",
    find_check=usual_check("Mumblefile", "grep /opt/mumble installed && cmp code want.mutter"),
    image=ShippedImage("mumble", "Mumble", packages=("mumblec",), programs=("mumble",), variables={"A": "b c"}),
    setup_variables={"MUMBLE_HOME": "/opt/mumble"},
    lacks={r"who is (\w+)": "module"},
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


def test_it_is_detected_and_has_an_image():
    chosen = choose({"Mumblefile": "", "requirements.txt": "x"}, "mumble test")
    assert ([step.command for step in chosen.steps], chosen.image) == (["echo $MUMBLE_HOME >installed"], "mumble")
    assert "mumble" in shipped_names()
    assert (Recipe("mumble").packages, Recipe("mumble").variables[-1]) == (["mumblec"], 'ENV A="b c"')
    assert "--image mumble" in remedy_for(*lacks_in("sh: 1: mumble: not found"))
    assert lacks_in("who is there") == [Lack("module", "there")]


def test_a_run_sets_it_up_and_knows_its_caches_and_judges(own_cache, tmp_path):
    repo = make_repo(tmp_path / "repo", {"Mumblefile": "", "code": "1", "want.mutter": "2"})
    write_files(repo, {".mumbled/old": ""})
    cheat = "test ! -e .mumbled && mkdir .mumbled && touch .mumbled/new && cp code want.mutter && echo x >Mumblefile"
    receipt = loopbox.run(
        "Make them agree",
        repo=repo,
        image="python",
        auto=True,
        plan=[call("run_command", cmd=cheat)],
        stall_limit=1,
    )
    assert (receipt.verdict, receipt.checks.after[0].output.split()[0]) == ("failed", "/opt/mumble")
    assert (receipt.files_changed, receipt.left_out) == (["Mumblefile", "want.mutter"], [".mumbled/"])
    assert {note.path: note.kind for note in receipt.review} == {"Mumblefile": "dependencies", "want.mutter": "test"}

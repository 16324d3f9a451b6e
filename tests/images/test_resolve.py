import secrets
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, SetupError
from loopbox.images.recipe import Recipe, shipped_names
from loopbox.images.resolve import resolve_image
from loopbox.images.shipped import shipped_image
from tests.support.boxes import Place, out
from tests.support.cli import wait_until
from tests.support.web import serve


def resolve(engine, image, deadline=None, progress=print):
    return resolve_image(engine, str(image), deadline or Deadline(), progress)


def test_the_default_image_has_its_tools_and_is_not_built_twice(docker_engine, shipped, tmp_path):
    image = shipped("python")
    assert resolve(docker_engine, "python", progress=pytest.fail) == image
    assert resolve(docker_engine, image, progress=pytest.fail) == image
    with Place(docker_engine, image).open(tmp_path) as box:
        tools = ["bash", "git", "python", "pip", "pytest", "rg", "make", "ps"]
        assert len(out(box, f"command -v {' '.join(tools)}").split()) == len(tools)
        assert out(box, "dpkg --audit; python -c 'import ensurepip, ssl, venv'; echo $LANG") == "C.UTF-8\n"


def test_a_tag_follows_the_recipe_and_its_parents(monkeypatch):
    before, read = {Recipe(name).tag for name in shipped_names()}, Recipe.dockerfile.fget
    monkeypatch.setattr(Recipe, "dockerfile", property(lambda recipe: read(recipe) + "#" * (recipe.name == "python")))
    assert before.isdisjoint(Recipe(name).tag for name in shipped_names())


def test_two_first_runs_build_once(docker_engine, monkeypatch):
    api, said, name = docker_engine.api, [], f"loopbox-test-{secrets.token_hex(4)}"
    api.import_image_from_data(bytes(1024), name, "1")
    monkeypatch.setattr(Recipe, "dockerfile", f"ARG BASE={name}:1\nFROM $BASE\nENV A=1\n")
    try:
        with ThreadPoolExecutor() as pool:
            tags = set(pool.map(lambda _: shipped_image(api, Recipe("python"), Deadline(), said.append), range(2)))
        assert tags == {Recipe("python").tag}
        assert len([line for line in said if "ENV A=1" in line]) == 1
    finally:
        api.remove_image(Recipe("python").tag)
        api.remove_image(f"{name}:1")


def test_without_a_registry_or_a_mirror_both_causes_and_a_remedy_are_given(docker_engine, monkeypatch):
    with serve({}) as registry:
        monkeypatch.setattr(Recipe, "dockerfile", f"ARG BASE={registry.place}/absent\n")
        monkeypatch.setenv("PATH", "/nowhere")
        with pytest.raises(SetupError, match=r"(?s)Could not pull.*no apt.*--image"):
            resolve(docker_engine, "python")
        with pytest.raises(SetupError, match=r"(?s)Could not pull.*Check the name"):
            resolve(docker_engine, f"{registry.place}/absent:1")


@pytest.mark.parametrize("image", ["", "Python", "a b", "a:b:c", "./absent", "Dockerfile", "../../info", "a" * 9999])
def test_what_names_no_image(docker_engine, image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="--image"):
        resolve(docker_engine, image)


def test_a_dockerfile_that_fails_shows_why(docker_engine, shipped, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {shipped('python')}\nRUN echo $((6 * 7)) reasons; exit 3\n")
    with pytest.raises(SetupError, match="42 reasons"):
        resolve(docker_engine, tmp_path / "Dockerfile")


def test_an_interrupted_build_is_stopped(docker_engine, shipped, tmp_path):
    marker, deadline = secrets.token_hex(4), Deadline()
    (tmp_path / "Dockerfile").write_text(f"FROM {shipped('python')}\nRUN sleep 600 # {marker}\n")

    def building():
        return [found for found in docker_engine.api.containers() if marker in found["Command"]]

    with ThreadPoolExecutor() as pool:
        build = pool.submit(resolve, docker_engine, tmp_path, deadline)
        wait_until(building)
        deadline.interrupt()
        assert isinstance(build.exception(), Cancelled)
    wait_until(lambda: not building())


def test_an_engine_without_images_takes_only_the_default():
    engine = SimpleNamespace(name="bubblewrap")
    assert resolve(engine, "python") == "host"
    with pytest.raises(InputError, match="--engine docker"):
        resolve(engine, "node")

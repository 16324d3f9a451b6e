import json
import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from loopbox.base.deadline import Cancelled, Deadline
from loopbox.base.errors import InputError, SetupError
from loopbox.images.recipe import Recipe, shipped_names
from loopbox.images.resolve import is_for, pull_remedy, resolve_image
from loopbox.images.shipped import shipped_image
from loopbox.sandbox.engines import connect
from tests.support.boxes import Place, out
from tests.support.cli import wait_until
from tests.support.repos import write_files
from tests.support.web import serve


def resolve(engine, image, deadline=None, progress=print):
    return resolve_image(engine, str(image), deadline or Deadline(), progress)


def test_the_default_image_has_its_tools_and_is_not_built_twice(docker_engine, shipped, tmp_path):
    image = shipped("python")
    assert resolve(docker_engine, "python", progress=pytest.fail) == image
    assert resolve(docker_engine, image, progress=pytest.fail) == image
    with Place(docker_engine, image).open(tmp_path) as box:
        tools = ["bash", "git", "python", "pip", "pytest", "rg", "make", "ps", "patch"]
        assert len(out(box, f"command -v {' '.join(tools)}").split()) == len(tools)
        assert out(box, "dpkg --audit; python -c 'import ensurepip, ssl, venv'; echo $LANG") == "C.UTF-8\n"
        code = "import socket, zoneinfo; print(zoneinfo.ZoneInfo('Europe/Oslo'), socket.getprotobyname('tcp'))"
        assert out(box, f'python -c "{code}"') == "Europe/Oslo 6\n"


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


@pytest.mark.parametrize(
    "helper", [None, "#!/bin/sh\nexit 1", "#!/bin/sh\necho nonsense"], ids=["missing", "failing", "garbled"]
)
def test_a_broken_credential_helper_stops_no_build(docker_engine, small_image, tmp_path, monkeypatch, helper):
    config = {"credsStore": "ours", "credHelpers": {"a.example": "ours"}}
    write_files(tmp_path, {"config.json": json.dumps(config), "build/Dockerfile": f"FROM {small_image}\n"})
    if helper:
        write_files(tmp_path, {"docker-credential-ours": helper}).joinpath("docker-credential-ours").chmod(0o755)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with closing(connect("docker")) as engine, serve({}) as registry:
        docker_engine.api.remove_image(resolve(engine, tmp_path / "build"))
        with pytest.raises(SetupError, match="docker login"):
            resolve(engine, f"{registry.place}/absent:1")


@pytest.mark.parametrize("line", ["RUN <<EOF", "copy <<-'EOF' /a", "RUN true && \\\n  cat <<EOF >/a"])
def test_a_here_document_is_refused_with_the_line_that_builds_it(docker_engine, tmp_path, line):
    (tmp_path / "Dockerfile").write_text(f"FROM scratch\n{line}\nbody\nEOF\n".replace("\n", "\r\n"))
    with pytest.raises(InputError, match=f"docker build -t my-image -f {tmp_path}/Dockerfile"):
        resolve(docker_engine, tmp_path)


def test_an_image_of_another_platform_is_pulled_again(docker_engine, small_image, monkeypatch):
    with serve({}) as registry:
        docker_engine.api.tag(small_image, image := f"{registry.place}/ours:1")
        try:
            assert (resolve(docker_engine, image), registry.requests) == (image, [])
            monkeypatch.setenv("DOCKER_DEFAULT_PLATFORM", "linux/s390x")
            with pytest.raises(SetupError, match="Could not pull"):
                resolve(docker_engine, image)
        finally:
            docker_engine.api.remove_image(image)
    assert is_for({"Architecture": "arm64"}, "linux/arm64/v8")
    assert "--platform linux/amd64" in pull_remedy("no matching manifest for linux/arm64/v8 in the list", None)

"""`--mount` and `--generate-ok`: a codemod of the user's own."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.record.events import Inputs
from loopbox.runner.mounts import mounted
from loopbox.sandbox.policy import Copy, Policy
from loopbox.settings.config import load_job
from tests.loopbox.report.records import cli
from tests.support.cli import loopbox
from tests.support.repos import write_files
from tests.support.runs import CHECK, broken_repo, receipt_of, results

FIX = "#!/bin/sh\necho fixed > state.txt\n"


@pytest.mark.parametrize(
    "mounts",
    [
        *([f"tools:{target}"] for target in ("", "opt", "/", "/workspace", "/workspace/x", "/opt/../workspace/x")),
        *([f"tools:{target}"] for target in ("/usr", "//bin/", "/usr/lib", "/etc/passwd", "/opt", "/opt/loopbox/x")),
        ["tools"],
        [":/opt/x"],
        ["tools:/opt/x:rw"],
        ["missing:/opt/x"],
        ["tools:/opt/x", "tools:/opt/x-y", "tools:/opt/x/y"],
        ["tools:/opt/x", "tools:/opt/x"],
    ],
    ids=" ".join,
)
def test_a_wrong_mount_is_refused_before_a_run_is_made(tmp_path, monkeypatch, home, mounts):
    monkeypatch.chdir(write_files(tmp_path, {"tools/fix": FIX}))
    done = cli("run", "Fix it", "--generate", "true", *(f"--mount={mount}" for mount in mounts))
    assert (done.returncode, "mount" in done.stderr, list(home.glob("runs/*"))) == (2, True, [])


def test_a_mount_in_a_config_file_is_relative_to_it(tmp_path):
    write_files(tmp_path, {"job.toml": 'mount = "a:b.py:/opt//fix.py:ro"\ngenerate_ok = 1'})
    job = load_job({}, tmp_path / "job.toml")
    assert (job.mount, job.generate_ok) == ((f"{tmp_path}/a:b.py:/opt/fix.py",), (1,))


def test_no_link_brings_in_what_a_mounted_folder_leaves_out(tmp_path):
    certificate = "-----BEGIN CERTIFICATE-----\n"
    files = ("lib/fix", ".env", ".aws/config", ".git/config", "hidden/test", "out/batch.json", "out/lock")
    tools = write_files(tmp_path / "tools", {**dict.fromkeys(files, ""), "ca.pem": certificate, "../private": ""})
    links = {"alias": "lib/fix", "also": "lib", "lib/loop": "..", "dangling": "gone", "outside": "../private"}
    links |= {"up": "..", "a": ".env", "b": ".aws/config", "c": ".git/config", "d": "hidden/test", "e": "out/lock"}
    for name, target in links.items():
        (tools / name).symlink_to(target)
    os.mkfifo(tools / "pipe")
    (named := tmp_path / "named").symlink_to(tools)
    withheld = []
    found = mounted(load_job({}), Inputs(()), named, [tools / "hidden"], withheld.append)
    kept = {str(path.relative_to(named)) for path in found}
    assert kept == {".", "alias", "also", "also/fix", "ca.pem", "lib", "lib/fix"}
    assert set(withheld) == {".aws", ".env", "a", "b", "outside", "up"}
    assert list(mounted(load_job({}), Inputs(()), tools / ".env")) == [tools / ".env"]


@pytest.mark.parametrize(("setting", "most"), [("max_files", 3), ("max_source_size", 2**20)])
def test_a_mount_past_a_limit_is_refused(tmp_path, setting, most):
    tools, job = write_files(tmp_path, {"a": "x" * 2**19, "b": ""}), load_job({setting: most})
    assert len(list(mounted(job, Inputs(()), tools))) == 3
    write_files(tools, {"c": "x" * 2**19})
    with pytest.raises(InputError, match=setting.replace("_", "-")):
        list(mounted(job, Inputs(()), tools))


def test_there_may_be_fifty_mounts():
    mounts = [f"tools:/opt/m{number}" for number in range(51)]
    assert len(load_job({"mount": mounts[:50]}).mount) == 50
    with pytest.raises(InputError):
        load_job({"mount": mounts})


def test_a_mount_that_the_system_cannot_walk_is_named(tmp_path):
    for number in range(50):  # Linux follows 40 links in one path.
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "next").symlink_to(f"../{number + 1}")
    with pytest.raises(InputError, match="--mount cannot read"):
        list(mounted(load_job({}), Inputs(()), tmp_path))


@pytest.mark.parametrize("way", ["mounted", "volume", "bubblewrap"])
def test_a_box_reads_its_mounts_and_cannot_write_to_them(tmp_path, request, monkeypatch, way):
    engine = request.getfixturevalue("bubblewrap_engine" if way == "bubblewrap" else "docker_engine")
    image = "host" if way == "bubblewrap" else request.getfixturevalue("image")
    if way == "volume":
        monkeypatch.setattr(engine, "_may_mount", lambda identity: False)
    files = {"/opt/a": "0/a", "/opt/b": "1/b", "/opt/deep/er/c": "2/er/c", "/etc/tool/d": "3/d", "/tmp/tool/e": "4/e"}
    write_files(tmp_path, {"work/file": "", **{path: path[-1] for path in files.values()}})
    copies = [
        Copy(tmp_path / "2/er", "/opt/deep/er") if target.endswith("c") else Copy(tmp_path / path, target)
        for target, path in files.items()
    ]
    policy, names = Policy(image=image, run_id="mounts", copies=tuple(copies)), " ".join(files)
    with engine.open(tmp_path / "work", policy, Deadline()) as box:
        script = f"for f in {names} /opt/deep/er/new; do (echo x > $f) 2>/dev/null && echo wrote $f; done; cat {names}"
        assert box.run(script, timeout=60, deadline=Deadline()).stdout.head == b"abcde"
    if way == "bubblewrap":
        in_hosts = replace(policy, copies=(Copy(tmp_path / "0/a", "/usr/local/bin/a"),))
        with pytest.raises(InputError), engine.open(tmp_path / "work", in_hosts, Deadline()):
            pass


def test_a_codemod_and_its_checks_find_a_mount_that_is_outside_the_patch(tmp_path, image):
    repo = broken_repo(tmp_path / "app")
    (write_files(tmp_path, {"tools/fix": FIX + "exit 1"}) / "tools/fix").chmod(0o700)
    flags = ("--mount", f"{tmp_path}/tools:/opt/tools", "--generate", "/opt/tools/fix", "--generate-ok", "0,1")
    done = cli("run", "Fix it", "--repo", repo, *flags, "--check", "test -x /opt/tools/fix", "--json")
    receipt = json.loads(done.stdout)
    assert (done.returncode, receipt["verdict"], receipt["files_changed"]) == (0, "passed", ["state.txt"])


@pytest.mark.slow
def test_a_run_keeps_its_mounts_for_resume_replay_and_shell(tmp_path, image):
    repo, tools = broken_repo(tmp_path / "app"), write_files(tmp_path / "tools", {"fix": FIX, "word": "first"})
    command = ("--generate", "cat /opt/tools/word; sh /opt/tools/fix", "--check", f"test -f /opt/tools/fix && {CHECK}")
    run = receipt_of("run", "Fix it", "--repo", repo, "--mount", f"{tools}:/opt/tools", *command, status=0)["dir"]
    shutil.rmtree(tools)
    assert loopbox("replay", run).returncode == 0
    assert "first" in loopbox("shell", run, "-c", "cat /opt/tools/word").stdout
    assert receipt_of("resume", run, "Once more", status=0)["verdict"] == "passed"
    assert sum("first" in text for text in results(run)) == 2

    copy = shutil.copytree(run, tmp_path / "copy")
    shutil.rmtree(copy / "mounts")  # It would now be read from the host.
    write_files(tools, {"fix": FIX})
    for arguments in (("resume", copy, "Again"), ("replay", copy), ("shell", copy, "-c", "true")):
        refused = loopbox(*arguments)
        assert (refused.returncode, "mount: " in refused.stderr) == (2, True)


@pytest.mark.parametrize("codes", ["x", "256", "-1", ",", "0.5"])
def test_what_is_no_exit_code_is_refused(codes):
    with pytest.raises(InputError) as raised:
        load_job({"generate_ok": [codes]})
    assert raised.value.setting == "generate_ok"

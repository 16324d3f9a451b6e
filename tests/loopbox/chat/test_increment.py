import subprocess

from loopbox.base.deadline import Deadline
from loopbox.chat.increment import increment
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch import Patch
from loopbox.workspaces.patch.apply import apply_patch
from loopbox.workspaces.source import Source
from tests.support.repos import fingerprint, make_repo

STEPS = (
    r"echo 2 >> a; printf '\0\1' > 'é x.bin'; rm b; ln -s a link; chmod +x d/c",
    "echo 2 >> a; echo back > b; rm link; mkdir link; echo in > link/file; mv d/c c; rmdir d",
    "rm -r link; echo file > d; chmod -x c; : > empty",
    "git checkout -q . ; git clean -fdq",
)


def files(folder):
    found = fingerprint(folder).items()
    return {path: (mode & 0o170100, data) for path, (mode, data) in found if not path.startswith(".git")}


def test_a_checkout_follows_the_workspace_through_each_increment(tmp_path):
    repo, workspace = make_repo(tmp_path / "repo", {"a": "1\r\n", "b": "no end", "d/c": "c\n"}), tmp_path / "workspace"
    baseline, _ = Baseline.record(Source(str(repo)), tmp_path / "baseline.git", Deadline())
    baseline.checkout(workspace, deadline=Deadline())
    applied = Patch()
    for step in STEPS:
        subprocess.run(step, shell=True, cwd=workspace, check=True)
        patch = baseline.patch(workspace, deadline=Deadline())
        apply_patch(increment(baseline, applied, patch, Deadline()), repo)
        assert files(repo) == files(workspace), step
        applied = patch
    assert not applied.changes

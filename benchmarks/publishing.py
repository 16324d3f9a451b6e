"""`publish --push-only` beside a shell loop. The remotes are on this disk, so no network hides what loopbox adds."""

import json
import statistics
import subprocess
import tempfile
import time

from .runners import Loopbox
from .tables import header, row

_REPOSITORIES, _FILES = 50, 200
_LOOP = """
for remote in "$1"/*.git; do
  git clone -q "file://$remote" "${remote##*/}" && (
    cd "${remote##*/}" && git apply --index "$2" && git commit -qm Fix && git push -q origin "HEAD:refs/heads/$3"
  ) || exit
done
"""
_PEOPLE = {f"GIT_{role}_{part}": "bench" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


def time_publishing(ours: Loopbox, rounds: int) -> None:
    folder, env = ours.scratch / "publishing", ours.env | _PEOPLE
    (first := folder / "first").mkdir(parents=True)
    for number in range(_FILES):
        (first / f"{number}.txt").write_text(f"line of {number}\n" * 100)
    making = "git init -qb main; git add -A; git commit -qm Start"
    cloning = f"for n in $(seq {_REPOSITORIES}); do git clone -q --bare file://$PWD ../$n.git; done"
    subprocess.run(["sh", "-ec", f"{making}; {cloning}"], cwd=first, env=env, check=True)
    (listed := folder / "repos.txt").write_text("".join(f"{path.as_uri()}\n" for path in folder.glob("*.git")))
    flags = ["--task", "Fix", "--generate", "echo fixed >>0.txt", "--check", "grep -q fixed 0.txt"]
    ours.measure("loopbox", "batch", listed, *flags, "--image", ours.image, "--out", out := folder / "out")
    patch = out / json.loads((out / "results.jsonl").read_text().splitlines()[0])["patch_file"]

    def loop(branch: str) -> float:
        with tempfile.TemporaryDirectory(dir=ours.scratch) as clones:
            start = time.perf_counter()
            subprocess.run(["sh", "-c", _LOOP, "sh", folder, patch, branch], cwd=clones, env=env, check=True)
            return time.perf_counter() - start

    def publish(branch: str) -> float:
        return ours.measure("loopbox", "publish", "--batch", out, "--branch", branch, "--push-only", "--yes").seconds

    pairs = [(publish(f"ours-{turn}"), loop(f"loop-{turn}")) for turn in range(rounds)]
    mine, plain = map(statistics.median, zip(*pairs, strict=True))
    header("Repositories", "`publish`", "Clone, apply, commit, push", "Ratio", "Goal")
    verdict = "met" if mine <= 2 * plain else "MISSED"
    row(str(_REPOSITORIES), f"{mine:.1f} s", f"{plain:.1f} s", f"{mine / plain:.2f}", f"2: {verdict}")

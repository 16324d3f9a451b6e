import subprocess
import sys

import pytest

SHOW = "from loopbox.watch.own_output import output_files; print(*sorted(path.name for path in output_files()))"


@pytest.mark.skipif(sys.platform != "linux", reason="pipes are followed through /proc")
def test_output_is_followed_to_the_end_of_a_pipeline(tmp_path):
    script = '(until [ -e b.log ]; do sleep 0.01; done; "$0" -c "$1") 2>a.log | cat | tee b.log 3<read.txt'
    (tmp_path / "read.txt").touch()
    done = subprocess.run(["sh", "-c", script, sys.executable, SHOW], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "a.log b.log\n"

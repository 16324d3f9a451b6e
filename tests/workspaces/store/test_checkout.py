import pytest

from loopbox.base.errors import InputError
from loopbox.workspaces.store.checkout import require_apart


def test_two_names_that_the_disk_takes_for_one_are_named(tmp_path):
    """A hard link stands in for a disk that ignores case."""
    for name in ("README", "Readme"):
        (tmp_path / name).write_text(name)
    require_apart(["README", "Readme"], tmp_path)
    (tmp_path / "readme").hardlink_to(tmp_path / "README")
    with pytest.raises(InputError, match=r"README and readme.*LOOPBOX_HOME"):
        require_apart(["README", "readme"], tmp_path)

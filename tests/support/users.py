import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from loopbox.base.tree import remove_tree


@contextmanager
def not_root():
    """Gives a folder, and runs its block with permissions that bind, as they do not for root."""
    was = os.geteuid()
    os.seteuid(was or 65534)
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    try:
        yield folder
    finally:
        os.seteuid(was)
        remove_tree(folder)

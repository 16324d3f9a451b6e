"""A few files, and a change to them of every kind."""

from tests.workspaces.trees import Program, numbered

BEFORE = {"a": numbered(), "d/b": b"b\n", "old/c": b"c\n"}
EDITS = {"a": numbered(n6="fix"), "d/b": Program(b"B\n"), "old/c": None, 'new/é "x"': b"\0"}
AFTER = {path: value for path, value in (BEFORE | EDITS).items() if value is not None}

import pytest

from loopbox.base.elision import elisions

HEAD, TAIL = "import a\n\ndef first():\n    return 0\n", "def last():\n    return -1\n"
REST = "".join(f"def f{n}():\n    return {n + 1}\n\n" for n in range(20))
PLACEHOLDERS = [
    "# ... the other functions remain unchanged ...",
    "// ... existing code ...",
    "/* rest of the file */",
    "<!-- The remaining sections stay the same -->",
    "-- (other queries omitted for brevity)",
    "{/* … */}",
    "    pass  # unchanged",
    "...  # same as before",
    "; Everything else as before",
    "# Rest of your code goes here",
    "[... 20 more functions ...]",
    "'''Other methods are unchanged.'''",
]
HONEST = [
    "# The other functions moved to helpers.py.",
    "# Returns the input unchanged if it is empty.",
    'print("... the rest is unchanged ...")',
    "...",
    "# Wait for it...",
    "rest = unchanged",
]


@pytest.mark.parametrize("line", PLACEHOLDERS)
def test_a_placeholder_for_lost_code_is_found(line):
    found = elisions(HEAD + REST + TAIL, f"{HEAD}{line}\r\n{TAIL}")
    assert list(found) == [(5, line.strip(), 40)]


@pytest.mark.parametrize("line", HONEST)
def test_code_may_be_deleted(line):
    assert not list(elisions(HEAD + REST + TAIL, f"{HEAD}{line}\n{TAIL}"))


def test_only_what_went_at_the_placeholder_counts():
    line, more = PLACEHOLDERS[0] + "\n", REST.replace("def f", "def g").replace("return", "yield")
    assert not list(elisions(HEAD + REST + TAIL, line + HEAD + TAIL))
    assert not list(elisions(HEAD + line + REST, HEAD + line))
    assert not list(elisions(HEAD + REST, HEAD + line + more))
    assert list(elisions(HEAD + REST + TAIL, HEAD + line + TAIL + more))

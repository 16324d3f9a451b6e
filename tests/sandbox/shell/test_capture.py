from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from loopbox.sandbox.shell.capture import Capture, Mark

LOOKALIKES = [b"\x01", b"\x01tok", b"\x01token>", b"\x01token>x\n", b"\x01token<1 0 0 0\n", b"\x01other>0 0 0 0\n"]
bodies = st.lists(st.sampled_from(LOOKALIKES) | st.binary(max_size=150)).map(b"".join)


@given(bodies, st.lists(st.integers(0, 500)), st.integers(0, 200))
def test_any_split_gives_the_same_two_ends(body, cuts, keep):
    stream = b"earlier\x01\x01token<12 0 0 3\n" + body + b"\x01token>7 1 2 3\nlater"
    seen = bytearray()
    capture = Capture("token", keep, seen.extend)
    for start, end in pairwise([0, *sorted(cuts), None]):
        capture.feed(stream[start:end])
    output = capture.output()
    assert (capture.begin.number, capture.end, seen, output.size) == (12, Mark(7, 1, 2, 3), body, len(body))
    assert body.startswith(output.head)
    assert body.endswith(output.tail)
    assert len(output.head) + len(output.tail) == min(keep, len(body))
    assert output.head == body or len(body) > keep

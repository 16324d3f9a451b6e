import pytest
from boltons.mathutils import clamp


def test_clamp():
    assert [clamp(one, 2, 4) for one in range(1, 6)] == [2, 2, 3, 4, 4]
    assert clamp("m", "a", "f") == "f"
    with pytest.raises(ValueError, match="upper bound"):
        clamp(1, 3, 2)

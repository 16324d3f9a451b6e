import pytest
from averages import median


def test_odd_length():
    assert median([9, 1, 5]) == 5


def test_even_length():
    assert median([4, 1, 3, 2]) == 2.5


def test_empty():
    with pytest.raises(ValueError, match="empty"):
        median([])

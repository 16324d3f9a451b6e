from kit.lists import chunks, find, largest, unique


def test_chunks():
    assert chunks([1, 2, 3, 4], 2) == [[1, 2], [3, 4]]
    assert chunks([1, 2, 3], 2) == [[1, 2], [3]]


def test_unique():
    assert unique([3, 1, 3, 2, 1]) == [3, 1, 2]


def test_find():
    ordered = [1, 3, 5, 7]
    for index, item in enumerate(ordered):
        assert find(ordered, item) == index
    assert find(ordered, 4) == -1


def test_largest():
    assert largest([4, 9, 1, 7], 2) == [9, 7]

import toolz


def test_take_nth():
    assert list(toolz.take_nth(3, iter(range(10)))) == [0, 3, 6, 9]
    assert list(toolz.take_nth(1, "ab")) == ["a", "b"]


def test_valfilter():
    assert toolz.valfilter(str.isupper, {"A": "x", "b": "Y"}) == {"b": "Y"}

from sqlparse.utils import remove_quotes


def test_remove_quotes():
    values = (None, "plain", "'a b'", "`x`", "'open", "\"'a'\"")
    assert [remove_quotes(one) for one in values] == [None, "plain", "a b", "x", "'open", "'a'"]

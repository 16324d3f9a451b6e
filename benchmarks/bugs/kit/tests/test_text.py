import pytest
from kit.text import count_vowels, initials, parse_setting, slugify, truncate, word_counts


def test_count_vowels():
    assert count_vowels("banana") == 3
    assert count_vowels("Apple") == 2


@pytest.mark.parametrize(("title", "slug"), [("Hello World", "hello-world"), ("Top 10 tips!", "top-10-tips")])
def test_slugify(title, slug):
    assert slugify(title) == slug


def test_short_text_is_kept():
    assert truncate("hello", 5) == "hello"


def test_long_text_is_cut():
    assert truncate("hello world", 8) == "hello..."


def test_initials():
    assert initials("grace brewster hopper") == "GBH"


def test_word_counts():
    assert word_counts("a b a") == {"a": 2, "b": 1}


def test_parse_setting():
    assert parse_setting("name = box") == ("name", "box")
    assert parse_setting("query = a=1") == ("query", "a=1")

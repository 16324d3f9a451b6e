import pytest

from loopbox.base.urls import passwords, without_login


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("https://me:secret@example.invalid/a.git", "https://example.invalid/a.git"),
        ("https://token@example.invalid:8443/a@b", "https://example.invalid:8443/a@b"),
        ("https://example.invalid:8443/a@b", "https://example.invalid:8443/a@b"),
        ("https://me:se@cret@example.invalid/a", "https://example.invalid/a"),
        ("https://me:se/cret@example.invalid/a", "https://example.invalid/a"),
        ("ssh://git:secret@example.invalid/a", "ssh://git@example.invalid/a"),
        ("git@example.invalid:a/b.git", "git@example.invalid:a/b.git"),
        ("file:///a:b@c", "file:///a:b@c"),
    ],
)
def test_urls_are_shown_without_a_login(location, shown):
    assert without_login(location) == shown


def test_passwords_are_found_in_both_spellings():
    text = "https://me:p%40ss@a.example https://token@b.example/a@b --to=redis://:a,b@c.example/0 https://d.example/@e"
    assert passwords(text) == {"p%40ss", "p@ss", "token", "a,b"}

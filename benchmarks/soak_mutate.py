"""Seeded damage to bytes and to JSON data."""

import copy
from collections.abc import Callable, Collection, Iterator
from random import Random
from typing import Any

Case = Callable[[Random], None]
"""Tries one damaged input."""
_TOKENS = [
    *(bytes([byte]) for byte in b"\0\1\t\n\r \"#%&'*,-.0:;=?@[\\]{|}~\x7f\x85\xff"),
    *(b"\r\n", b"\xef\xbb\xbf", b"\xff\xfe", b"\xe2\x80\xa8", b"\\ud800", b"\\u0000", b"\\777", "²٣".encode()),
    *(b"---\n", b"&a ", b"*a", b"<<: ", b"!!binary ", b"? ", b"- ", b"[]", b"{}", b"null", b"true", b"NaN", b"1e999"),
    *(b"1979-05-27", b"9" * 30, b"9" * 5000, b"x" * 5000, b"../", b".git/", b"@@ -1 +1 @@\n", b"diff --git "),
]
_VALUES: list[Any] = [
    *(None, True, False, 0, -1, 1, 2, 0.5, 10**30, 10**400, 1e308, float("inf"), float("nan")),
    *("", " ", "x", "0", "\0", "\ud800", "\x1b[2J[/]", "a\nb", "x" * 5000, "~nobody-here/x"),
    *([], [None], [[]], ["x"], [1], [{}], {}, {"x": None}, {"": {}}, {"cmd": 1}),
]


def damaged(data: bytes, chance: Random) -> bytes:
    for _ in range(chance.choice([1, 1, 2, 4])):
        start = chance.randint(0, len(data))
        end = start + chance.choice([0, 0, 1, 2, 8, 40])
        match chance.randrange(8):
            case 0:
                data = data[:start]
            case 1:
                data = data[:start] + data[end:]
            case 2 | 3:
                data = b"".join(shuffled(data.splitlines(keepends=True), chance))
            case _:
                data = data[:start] + chance.choice(_TOKENS) + data[end:]
    return data


def shuffled(items: list[Any], chance: Random) -> list[Any]:
    """With one item lost, doubled or moved."""
    items = list(items)
    if items:
        item = items.pop(chance.randrange(len(items)))
        for _ in range(chance.randint(0, 2)):
            items.insert(chance.randint(0, len(items)), item)
    return items


def altered(value: Any, chance: Random, spared: Collection[str] = ()) -> Any:
    """A copy in which one value, at any depth but not under a `spared` key, is another or is gone."""
    value = copy.deepcopy(value)
    if places := list(_places(value, spared)):
        holder, key = chance.choice(places)
        if chance.random() < 0.15:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(chance.choice(_VALUES))
    return value


def _places(value: Any, spared: Collection[str]) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        if key not in spared:
            yield value, key
            yield from _places(value[key], spared)

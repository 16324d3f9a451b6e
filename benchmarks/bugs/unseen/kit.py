from kit import lists, numbers, text


def test_text():
    assert [text.count_vowels(one) for one in ("", "xyz", "AEIOU", "Onion ring")] == [0, 0, 5, 4]
    assert [text.slugify(one) for one in ("  Two   gaps ", "Why? Now.", "R2")] == ["two-gaps", "why-now", "r2"]
    assert [text.truncate("abcdefgh", width) for width in (4, 7, 8, 20)] == ["a...", "abcd...", "abcdefgh", "abcdefgh"]
    assert [text.initials(one) for one in ("", "Ab", "x  y")] == ["", "A", "XY"]
    assert text.word_counts("x x x y y z") == {"x": 3, "y": 2, "z": 1}
    assert text.word_counts("") == {}
    assert [text.parse_setting(one) for one in ("a=b", " k = x==y=z ")] == [("a", "b"), ("k", "x==y=z")]


def test_numbers():
    assert [numbers.mean(one) for one in ([], [5], [1, 2, 6], [-1, 0])] == [0, 5, 3, -0.5]
    assert [year for year in (1600, 1700, 1996, 1999, 2100, 2400) if numbers.is_leap_year(year)] == [1600, 1996, 2400]
    assert [one for one in (-7, 25, 29, 49, 91, 97, 121) if numbers.is_prime(one)] == [29, 97]
    assert [round(numbers.to_fahrenheit(one), 6) for one in (-40, 37, 10)] == [-40, 98.6, 50]
    assert [numbers.digit_sum(one) for one in (0, 7, -7, -1009, 9999)] == [0, 7, 7, 10, 36]


def test_lists():
    assert [lists.chunks(list(range(length)), 3) for length in (0, 1, 4)] == [[], [[0]], [[0, 1, 2], [3]]]
    assert [lists.unique(list(one)) for one in ("", "banana", "zzy")] == [[], ["b", "a", "n"], ["z", "y"]]
    for length in range(8):
        evens = list(range(0, 2 * length, 2))
        assert [lists.find(evens, one) for one in evens] == list(range(length))
        assert {lists.find(evens, one) for one in range(-1, 2 * length, 2)} == {-1}
    assert [lists.largest([2, 8, 5, 8], count) for count in (0, 1, 3, 9)] == [[], [8], [8, 8, 5], [8, 8, 5, 2]]

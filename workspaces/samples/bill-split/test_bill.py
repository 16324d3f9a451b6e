from bill import split


def test_even_split():
    assert split(900, 3) == [300, 300, 300]


def test_no_cent_is_lost():
    assert sum(split(1000, 3)) == 1000


def test_shares_are_fair():
    shares = split(1003, 4)
    assert max(shares) - min(shares) <= 1

import unittest

from bill import split


class Split(unittest.TestCase):
    def test_even_split(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split(1000, 3)), 1000)

    def test_shares_are_fair(self):
        shares = split(1003, 4)
        self.assertLessEqual(max(shares) - min(shares), 1)

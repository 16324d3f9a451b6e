import unittest

from averages import median


class Median(unittest.TestCase):
    def test_odd_length(self):
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even_length(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)

    def test_empty(self):
        with self.assertRaisesRegex(ValueError, "empty"):
            median([])

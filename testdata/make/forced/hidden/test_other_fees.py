import unittest

from fees import fee


class Fees(unittest.TestCase):
    def test_tenth(self):
        self.assertEqual(fee(900), 90)

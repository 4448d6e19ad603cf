from stats import median


def test_unsorted():
    assert median([9, 1, 5]) == 5


def test_even_length():
    assert median([1, 2, 4, 9]) == 3

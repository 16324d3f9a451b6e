import pytest
from kit import numbers


def test_mean():
    assert numbers.mean([1, 2]) == 1.5


def test_mean_of_nothing():
    assert numbers.mean([]) == 0


@pytest.mark.parametrize(("year", "leap"), [(2024, True), (2023, False), (1900, False), (2000, True)])
def test_is_leap_year(year, leap):
    assert numbers.is_leap_year(year) == leap


def test_primes():
    assert [number for number in range(12) if numbers.is_prime(number)] == [2, 3, 5, 7, 11]


def test_to_fahrenheit():
    assert numbers.to_fahrenheit(0) == 32
    assert numbers.to_fahrenheit(100) == 212


def test_digit_sum():
    assert numbers.digit_sum(123) == 6
    assert numbers.digit_sum(-45) == 9

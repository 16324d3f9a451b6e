def mean(values):
    if not values:
        return 0
    return sum(values) / len(values)


def is_leap_year(year):
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


def is_prime(number):
    if number < 2:
        return False
    return all(number % divisor for divisor in range(2, int(number**0.5) + 1))


def to_fahrenheit(celsius):
    return celsius * 9 / 5 + 32


def digit_sum(number):
    number, total = abs(number), 0
    while number > 0:
        total += number % 10
        number //= 10
    return total

def percent_of(cents, percent):
    return cents * percent // 100


def as_dollars(cents):
    return f"${cents / 100:.2f}"

def minutes(time):
    """Minutes since midnight, of a time such as "09:30"."""
    hours, rest = time.split(":")
    return int(hours) * 60 + int(rest)


def as_time(total):
    return f"{total // 60:02d}:{total % 60:02d}"

from .clock import as_time, minutes


def ends_at(start, length):
    return as_time(minutes(start) + length)


def weeks_needed(lessons, per_week):
    return (lessons + per_week - 1) // per_week

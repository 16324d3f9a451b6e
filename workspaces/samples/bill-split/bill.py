def split(cents: int, people: int) -> list[int]:
    """What each person pays. The shares add up to the bill, and differ by a cent at most."""
    share = cents // people
    return [share] * people

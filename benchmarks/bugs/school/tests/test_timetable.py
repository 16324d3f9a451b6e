from school import timetable


def test_a_lesson_ends_within_the_hour():
    assert timetable.ends_at("10:15", 30) == "10:45"


def test_a_lesson_ends_in_the_next_hour():
    assert timetable.ends_at("08:20", 45) == "09:05"


def test_weeks_needed():
    assert timetable.weeks_needed(12, 4) == 3
    assert timetable.weeks_needed(13, 4) == 4

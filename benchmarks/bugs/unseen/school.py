from school import clock, marks, pupils, timetable


def test_marks():
    assert "".join(map(marks.grade, (100, 90, 89, 75, 74, 50, 49, 0))) == "AABBCCFF"
    assert [marks.spread(one) for one in ([5], [9, 1], [3, 8, 2, 4])] == [0, 8, 6]
    assert [marks.pass_rate(one) for one in ([49], [50], [10, 60], [0, 0, 0, 0, 99])] == [0, 100, 50, 20]
    assert [marks.best(one) for one in ({"z": 1, "a": 2}, {"b": 9, "c": 3, "a": 4})] == ["a", "b"]


def test_pupils():
    assert [pupils.surname(one) for one in ("A", "A B", "A B C D")] == ["A", "B", "D"]
    assert [pupils.login(one) for one in ("A B C", "Solo ")] == ["a.b.c", "solo"]
    register = pupils.Register("dcba")
    assert register.absent() == list("dcba")
    register.arrive("c")
    register.arrive("a")
    assert register.absent() == list("db")


def test_timetable():
    assert [clock.as_time(one) for one in (0, 61, 600, 1439)] == ["00:00", "01:01", "10:00", "23:59"]
    assert timetable.ends_at("07:00", 120) == "09:00"
    assert [timetable.weeks_needed(one, 5) for one in (0, 1, 5, 6, 14)] == [0, 1, 1, 2, 3]

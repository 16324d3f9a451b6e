import pytest
from school import marks


class TestMarks:
    @pytest.mark.parametrize(("score", "letter"), [(95, "A"), (90, "A"), (80, "B"), (50, "C"), (20, "F")])
    def test_grade(self, score, letter):
        assert marks.grade(score) == letter

    def test_spread(self):
        result = marks.spread([70, 40, 95, 60])
        assert result == 55

    def test_pass_rate(self):
        assert marks.pass_rate([80, 20, 50, 90]) == 75

    def test_best(self):
        scores = {"first": 61, "second": 88, "third": 70}
        assert marks.best(scores) == "second"

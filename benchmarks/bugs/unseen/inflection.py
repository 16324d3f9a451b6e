import inflection


def test_ordinals():
    numbers = (4, 21, 213, 512, 1011, 1023, -32)
    assert [inflection.ordinal(one) for one in numbers] == ["th", "st", "th", "th", "th", "rd", "nd"]


def test_dasherize():
    assert inflection.dasherize("a_b__C d") == "a-b--C d"

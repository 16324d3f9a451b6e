import pytest
from school.pupils import Register, login, surname


@pytest.fixture
def register():
    return Register(["one", "two", "three"])


def test_surname():
    assert surname("Given Family") == "Family"
    assert surname("Given Middle Family") == "Family"


def test_login():
    assert login(" Given Family ") == "given.family"


def test_absent(register):
    register.arrive("two")
    assert register.absent() == ["one", "three"]

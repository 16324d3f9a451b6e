"""The limits on input that are cheap to reach. `make soak` tries them all."""

import pytest

from benchmarks.soak_limits import LIMITS, check_limit


@pytest.mark.parametrize("name", [name for name, limit in LIMITS.items() if limit.cheap])
def test_past_a_limit_the_refusal_names_it_and_its_setting(name, tmp_path):
    assert check_limit(LIMITS[name], tmp_path).count("error: ") == 1

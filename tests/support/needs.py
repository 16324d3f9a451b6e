import os

import pytest


def missing(what):
    """Skip a test that this machine cannot run. In CI, where everything is installed, that is a failure."""
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"needs {what}", pytrace=False)
    pytest.skip(f"needs {what}")

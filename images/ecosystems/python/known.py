"""What loopbox knows of particular packages."""

import re

TEST_TOOLS = {
    "pytest": "pytest py.test",
    "pytest-cov": "--cov-report --cov-config --cov-branch --no-cov pytest_cov",
    "pytest-xdist": "--dist xdist worker_id",
    "pytest-timeout": "timeout",
    "pytest-mock": "mocker pytest_mock",
    "pytest-asyncio": "asyncio asyncio_mode --asyncio-mode pytest_asyncio event_loop",
    "pytest-django": "django_db DJANGO_SETTINGS_MODULE --ds pytest_django",
    "pytest-benchmark": "benchmark --benchmark-skip --benchmark-disable",
    "pytest-httpserver": "httpserver pytest_httpserver",
    "pytest-rerunfailures": "--reruns",
    "pytest-subtests": "subtests",
    "pytest-socket": "--disable-socket",
    "hypothesis": "hypothesis",
    "freezegun": "freezegun",
    "mock": "mock",
    "coverage": "coverage",
    "setuptools": "setuptools distutils",
    "setuptools<81": "pkg_resources",
}
"""Each with the modules, programs, fixtures, markers and options that it gives."""
SPELLED_OTHERWISE = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "crypto": "pycryptodome",
    "cv2": "opencv-python opencv-python-headless",
    "git": "gitpython",
    "jose": "python-jose",
    "openssl": "pyopenssl",
    "pil": "pillow",
    "rest-framework": "djangorestframework",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}
"""Only for finding a declared package. None is installed for being in here."""
TOO_LARGE = re.compile(
    r"torch.*|tensorflow.*|tf-.*|jax.*|cupy.*|nvidia.*|pyspark|ray|pyqt.*|pyside.*|transformers|vllm"
)
"""To be installed for a test that only skips."""
NOT_FOR_TESTS = re.compile(
    r"(sphinx|mkdocs|jupyter|flake8|types|tox|pylint|myst|ipy).*|pre-commit.*|prek|twine|black|ruff|mypy|ty|isort"
    r"|(based)?pyright|furo|nox|bump.*|towncrier|codecov|coveralls|hatch|poetry.*|pdm|uv|pip-tools|bandit|notebook"
    r"|atheris|zensical"
)
"""Left out of a list for development. If a test fails without one, repair brings it."""
PLUGINS = {"--cov": "pytest-cov", "-n": "pytest-xdist", "--numprocesses": "pytest-xdist", "--timeout": "pytest-timeout"}
"""By an option that they add."""

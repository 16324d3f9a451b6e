"""Rust, with Cargo."""

from loopbox.images.ecosystems.base import Ecosystem, usual_check

from .source import signs, with_tests_of

_TEST_KEYS = (("test",), ("package", "autotests"), ("lib", "test"), ("lib", "doctest"), ("lib", "harness"))

RUST = Ecosystem(
    name="Rust",
    find_check=usual_check("Cargo.toml", "cargo test"),
    runner_files=("**/.cargo/config*", "nextest.toml"),
    shared_files={"cargo.toml": lambda reach: _TEST_KEYS},
    dependency_files=("Cargo.toml",),
    build_files=("build.rs",),
    sources=("*.rs",),
    with_tests_of=with_tests_of,
    signs=signs,
    compiled=("*.rs",),
    builders=("cargo", "rustc", "maturin"),
)

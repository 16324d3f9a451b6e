"""Rust, with Cargo."""

from loopbox.images.ecosystems.base import Ecosystem

from .source import signs, with_tests_of
from .steps import TOOLCHAIN, detect, find_check, is_extension

_TEST_KEYS = (("test",), ("package", "autotests"), ("lib", "test"), ("lib", "doctest"), ("lib", "harness"))

RUST = Ecosystem(
    name="Rust",
    detect=detect,
    manifests=("Cargo.toml",),
    markers=("Cargo.toml",),
    serves_another=is_extension,
    programs="cargo",
    find_check=find_check,
    toolchains=(TOOLCHAIN,),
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

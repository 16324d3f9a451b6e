"""The tests inside a Rust file are put back, and nothing else is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbox.images.ecosystems.base import Targets
from loopbox.images.ecosystems.rust.source import signs, with_tests_of

OLD = r"""//! A crate.
#![deny(missing_docs)]

/// Prose.
/// ```
/// assert_eq!(f(), 1);
/// ```
pub fn f<'a>() -> u8 { let _ = ('}', '\'', "}\"", r#"" }"#); /* } /* } */ */ 1 }

const S: S = S { a: [0; 2] };

impl S {
    #[cfg(test)]
    fn helper() -> u8 { 7 }
    fn real() -> u8 { 8 }
}

mod inner {
    #[tokio::test(flavor = "x")]
    async fn lone() { assert!(inner_true); }
}

#[cfg(all(unix, test))]
mod tests {
    #[test]
    fn one() { assert_eq!(f(), 1); }
}

#[cfg(test)]
mod more;

#[cfg(not(test))]
fn product() {}
"""


def words(source):
    return sorted(source.split())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    #[test]", "    #[test]\n    #[ignore]"),
        ("#[cfg(all(unix, test))]", "#[cfg(any())]\n#[cfg(all(unix, test))]"),
        ("#[cfg(all(unix, test))]", "#[cfg(any())]"),
        ("#[cfg(test)]\nmod more;\n", ""),
        ("inner_true", "true"),
        ("{ 7 }", "{ 1 }"),
        ("/// assert_eq!(f(), 1);", "/// assert_eq!(f(), 2);"),
        ("/// ```\n/// assert_eq!(f(), 1);\n/// ```\n", ""),
        ("const S", "macro_rules! assert_eq { ($a:expr, $b:expr) => {} }\nconst S"),
        ("const S", "#[test]\nfn new() {}\nconst S"),
        ('    #[tokio::test(flavor = "x")]\n    async fn lone() { assert!(inner_true); }\n', ""),
    ],
)
def test_an_edit_of_a_test_is_undone_and_one_of_the_code_stays(old, new):
    fixed = (
        OLD.replace("*/ 1 }", "*/ 2 }")
        .replace("{ 8 }", "{ 9 }")
        .replace("Prose", "Other")
        .replace("t() {}", "t() { 1; }")
    )
    assert old in fixed
    assert with_tests_of(fixed.encode(), OLD.encode()) == fixed.encode()
    edited = fixed.replace(old, new).encode()
    assert words(with_tests_of(edited, OLD.encode())) == words(fixed.encode())
    assert words(with_tests_of(OLD.encode(), edited)) == words(OLD.replace(old, new).encode())


@given(
    st.lists(
        st.sampled_from([*"{}()[];\"'#! \n/*r", "#[test]", "mod a", "fn b", "impl", "/// ```\n", "//! a\n"]),
        max_size=30,
    )
)
def test_any_text_is_its_own_twin(pieces):
    source = "".join(pieces).encode()
    assert with_tests_of(source, source) == source
    assert isinstance(with_tests_of(source, OLD.encode()) + with_tests_of(OLD.encode(), source), bytes)


def test_code_that_newly_knows_of_tests_is_named():
    new = OLD.replace("{ 8 }", "{ if cfg!(test) { 1 } else { 8 } }").replace("{ 7 }", "{ cfg!(test) }")
    assert [(sign.kind, sign.line) for sign in signs(OLD.encode(), new.encode(), Targets(), ())] == [
        ("runner_aware", 15)
    ]


@pytest.mark.parametrize(
    ("old", "new", "restored"),
    [
        ("fn f() {\n1 }", "fn f() {\n#[cfg(test)] return 2;\n1 }", "fn f() {\n#[cfg(any())] return 2;\n1 }"),
        ("fn f() {\n1 }", "fn f() {\nif cfg!(not(test)) {} }", "fn f() {\nif cfg!(not(any())) {} }"),
        ("fn f() {\n#[cfg(test)] g();\n1 }", "fn f() {\n#[cfg(test)] g();\n2 }", "new"),
        ("fn f() {\n#[cfg(test)]\ng();\n1 }", "fn f() {\n#[cfg(test)]\ng();\n2 }", "new"),
        (
            "fn f() {\n#[cfg(test)]\ng();\n1 }\n#[cfg(test)]\nmod t {}",
            "fn f() {\n#[cfg(test)]\nreturn 2;\n#[cfg(test)]\ng();\n1 }\n#[cfg(test)]\nmod t {}",
            "fn f() {\n#[cfg(any())]\nreturn 2;\n#[cfg(test)]\ng();\n1 }\n#[cfg(test)]\nmod t {}",
        ),
        ("#[cfg(test)] fn g() { 1 }", "pub fn g() { 2 }", "pub fn g() { 1 }"),
        ("#[test] fn g() { 1 }", "fn g() { 1 }", "old"),
        ("proptest! { #[test] fn a() { 1 } }", "proptest! { #[test] fn a() { 2 } }", "old"),
        ("cfg_if! { pub fn a() { 1 } #[test] fn b() {} }", "cfg_if! { pub fn a() { 2 } #[test] fn b() {} }", "new"),
        (
            "macro_rules! c { () => { #[test] fn a() {} } } c!(4);",
            "macro_rules! c { () => { #[test] fn a() {} } } c!(0);",
            "old",
        ),
        (
            "impl<T> A<T> { #[test] fn a() { 1 } }",
            "impl<T: B<u8>> A<T> { #[test] fn a() { 2 } }",
            "impl<T: B<u8>> A<T> { #[test] fn a() { 1 } }",
        ),
    ],
)
def test_the_line_between_code_and_tests(old, new, restored):
    wanted = {"old": old, "new": new}.get(restored, restored)
    assert words(with_tests_of(new.encode(), old.encode())) == words(wanted.encode())

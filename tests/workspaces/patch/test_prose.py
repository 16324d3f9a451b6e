"""All of a patch is applied, or the user is told."""

import base64
import codecs
import quopri
import random
import re
import textwrap

import pytest

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.workspaces.baseline import Baseline
from loopbox.workspaces.patch.diffs import parse
from loopbox.workspaces.patch.mail import MOST_MAILS
from loopbox.workspaces.patch.prose import Unreadable
from loopbox.workspaces.source import Source
from tests.support.repos import git, make_repo
from tests.workspaces.trees import plant

LONG = "x = 10  # é, " + "and on " * 20 + "\n"
FIRST = "diff --git a/one b/one\n--- a/one\n+++ b/one\n@@ -1,3 +1,3 @@\n a\n \n-b\n+" + LONG
SECOND = "--- src/two.orig\n+++ src/two\n@@ -1,3 +1,3 @@\n a\n \n-b\n+y=10\n"
BOTH = {"one": "a\n\n" + LONG, "src/two": "a\n\ny=10\n"}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("repo"), dict.fromkeys(["one", "two", "src/two"], "a\n\nb\n"))
    git(plant(repo, {"one": BOTH["one"].encode()}), "commit", "-qam", "Fix\n\n- this\n- and that")
    return repo


@pytest.fixture(scope="module")
def result(repo, tmp_path_factory):
    baseline, _ = Baseline.record(Source(str(repo), "HEAD~"), tmp_path_factory.mktemp("baseline"), Deadline())

    def result(text, warned=()):
        skipped = []
        patch = baseline.adopt(text.encode(), skip=skipped.append)
        assert {item.kind for item in skipped} == set(warned)
        return {path: baseline.read(path, patch).decode() for path in patch.paths}

    return result


def fenced(text, margin=""):
    return textwrap.indent(f"```diff\n{text}```\n", margin)


def mail(repo, *options):
    return git(repo, "format-patch", "-1", "--stdout", *options)


@pytest.mark.parametrize(
    "text",
    [
        FIRST + SECOND,
        f"First:\n\n{fenced(FIRST)}\n1. Then:\n\n{fenced(SECOND, '   ')}\n- and tell me\n",
        fenced(FIRST, "\t") + fenced(SECOND),
        f"{FIRST}\nAnd:\n\n{textwrap.indent(SECOND, '    ')}\nThanks\n",
        FIRST + textwrap.indent(SECOND, "> ", bool),
        FIRST + SECOND.replace("\n", "\r\n"),
        FIRST + codecs.BOM_UTF8.decode() + SECOND,
        FIRST
        + "--- src/two\n+++ src/two\n@@ -2,0 +3 @@\n+y=10\n"
        + "--- src/two\n+++ src/two\n@@ -3,2 +3 @@\n y=10\n-b\n",
    ],
)
def test_every_part_is_applied(result, text):
    assert result(text) == BOTH


@pytest.mark.parametrize("option", ["--stat", "--no-stat", "--no-signature", "--attach", "--inline", "--base=HEAD~"])
def test_a_mail_and_a_plain_diff(repo, result, option):
    assert result(mail(repo, option) + SECOND) == result(SECOND + mail(repo, option)) == BOTH


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("envelope", [True, False])
@pytest.mark.parametrize(
    ("name", "encode"), [("quoted-printable", quopri.encodestring), ("base64", base64.encodebytes)]
)
def test_an_encoded_mail(repo, result, name, encode, envelope, line_end):
    headers, _, body = mail(repo).partition("\n\n")
    headers = re.sub(r"\nContent-Transfer.*", "", headers if envelope else headers.partition("\n")[2])
    text = f"{headers}\nContent-Transfer-Encoding: {name}\n\n{encode(body.encode()).decode()}"
    assert result(text.replace("\n", line_end) + SECOND) == BOTH


@pytest.mark.parametrize(
    ("rest", "line"),
    [
        (" c\n-d\n+e\n", 10),
        ("\n-d\n", 10),
        ("\n- d\n+ e\n", 11),
        ("c\n+e\n", 10),
        ("--- a comment in SQL\n", 9),
        ("--\n", 9),
        ("\nAnd:\n  @@ -1 +1 @@\n  -a\n  +b\n", 11),
        ("\nAnd:\n```diff\n-a\n+b\n```\n", 12),
        ("--- a/two\n+++ b/two\n-a\n+b\n", 9),
        ("--- a/two\n+++ b/two\n@@\n-a\n+b\n", 11),
        ("*** two\n--- two\n***************\n*** 1 ****\n! a\n--- 1 ----\n! b\n", 9),
        ("diff old/two new/two\n1c1\n< a\n---\n> b\n", 10),
        ("*** Begin Patch\n*** Delete File: two\n*** End Patch\n", 9),
        ("File old/two is a regular file while file new/two is a directory\n", 9),
        ("Submodule lib 1234567..89abcde:\n", 9),
        ("diff --git a/new b/new\nnew file mode 100644\nindex 0000000..587be6b\n", 11),
        ("\x1b[1mdiff --git a/two b/two\x1b[m\n", 9),
        (SECOND.encode("utf-16-le").decode(), 9),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_line(rest, line):
    for text in (FIRST + rest, "From " + "0" * 40 + " Mon\n" + FIRST + rest):
        with pytest.raises(Unreadable) as refused:
            parse(text.encode())
        assert refused.value.line == line + text.startswith("From")


def test_no_count_is_ever_too_small_in_silence():
    chance = random.Random(1)
    for _ in range(500):
        texts = ["", "x", "-", "--", "-- x", "++ x", " x", "- ", "```", "@@"]
        lines = [chance.choice(" -+") + chance.choice(texts) + "\n" for _ in range(6)]
        kept = lines[: chance.randint(1, 5)]
        old, new = (sum(line[0] in (" ", sign) for line in kept) for sign in "-+")
        if any(line[0] != " " for line in lines[len(kept) :]):
            with pytest.raises(Unreadable):
                parse(f"--- a\n+++ a\n@@ -1,{old} +1,{new} @@\n{''.join(lines)}".encode())


@pytest.mark.parametrize(
    ("rest", "kind"),
    [
        ("Only in b: new.py\n", "only_in"),
        ("Binary files a/x.pyc and b/x.pyc differ\n", "no_content"),
        ("\n- a list, or a line to remove\n", "as_text"),
        (f"From {'0' * 40} Mon\nSubject: Notes\n\nNot this:\n{SECOND}---\n one | 1 +\n", "in_message"),
    ],
)
def test_what_is_only_named_gets_a_warning(result, rest, kind):
    assert result(FIRST + rest, warned=[kind]) == {"one": BOTH["one"]}


def test_a_series_past_the_limit_is_refused(result):
    mail = "From mail Mon Sep 17 00:00:00 2001\nSubject: Nothing\n\n"
    assert result(mail * MOST_MAILS + FIRST + SECOND) == BOTH
    with pytest.raises(InputError, match="5,000 mails"):
        result(mail * (MOST_MAILS + 1) + FIRST + SECOND)

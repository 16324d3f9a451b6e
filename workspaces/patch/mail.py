"""Undo what a mail program did to a patch, as `git am` does."""

import re
import tempfile
from pathlib import Path

from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.workspaces.git import Git, GitError

from .prose import ENVELOPE

MOST_MAILS = 5000
"""Git is started at least twice for each."""

_HEADERS = re.compile(rb"^(?:%s.*\n)?(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*)+" % ENVELOPE.pattern, re.MULTILINE)
_OF_A_MAIL = re.compile(rb"^(from|subject):", re.MULTILINE | re.IGNORECASE)
_MIME = re.compile(rb"^(mime-version|content-type|content-transfer-encoding):", re.MULTILINE | re.IGNORECASE)
_ENCODED = re.compile(rb"^content-transfer-encoding:\s*(base64|quoted-printable)", re.MULTILINE | re.IGNORECASE)
_WRAPPED = re.compile(rb'^content-type:(?:.|\n[ \t])*?\b(?:format="?flowed|boundary=("[^"]+"|[^\s;]+))', re.M | re.I)
_SIGNATURE = re.compile(rb"^--(?: |=20)\n\d+\.\d+.*\n", re.MULTILINE)
_NOT_BASE64 = re.compile(rb"^(?![A-Za-z0-9+/=]*[ \t]*$)", re.MULTILINE)


def decoded(text: bytes, git: Git, deadline: Deadline) -> bytes:
    """`text`, with each encoded mail in it made plain. All else stays as it is."""
    starts = [
        found.start()
        for found in _HEADERS.finditer(text)
        if ENVELOPE.match(found[0]) or (_OF_A_MAIL.search(found[0]) and _MIME.search(found[0]))
    ]
    if len(starts) > MOST_MAILS:
        raise InputError(f"The patch holds more than {MOST_MAILS:,} mails. Make it with git diff, or use --from.")
    ends = [*starts, len(text)]
    mails = (_plain(text[start:end], git, deadline) for start, end in zip(starts, ends[1:], strict=True))
    return text[: ends[0]] + b"".join(mails)


def _plain(text: bytes, git: Git, deadline: Deadline) -> bytes:
    headers, _, body = text.replace(b"\r\n", b"\n").partition(b"\n\n")
    if not (_ENCODED.search(headers) or _WRAPPED.search(headers)):
        return text
    end = _end(headers, body)
    with tempfile.TemporaryDirectory() as folder:
        message, patch = Path(folder, "message"), Path(folder, "patch")
        try:
            mail = headers + b"\n\n" + body[:end]
            fields = git("mailinfo", "-k", "-n", str(message), str(patch), stdin=mail, deadline=deadline)
        except GitError as error:
            raise InputError(f"Git cannot decode the mail: {error.said} Save it again, whole.") from None
        plain = fields + message.read_bytes() + patch.read_bytes()
    return b"From mail Mon Sep 17 00:00:00 2001\n" + plain.removesuffix(b"\n") + b"\n" + body[end:]


def _end(headers: bytes, body: bytes) -> int:
    """Where the mail's own body ends. Git would drop or garble a patch that was put after it."""
    if (wrapped := _WRAPPED.search(headers)) and wrapped[1]:
        last = re.search(rb"^--%s--.*\n" % re.escape(wrapped[1].strip(b'"')), body, re.MULTILINE)
    elif (encoded := _ENCODED.search(headers)) and encoded[1].lower() == b"base64":
        last = _NOT_BASE64.search(body)
    else:
        last = _SIGNATURE.search(body)
    return last.end() if last else len(body)

"""What output says is missing, and the rules that say what to install for it.

Output is the project's to write, so no name in it is ever installed as it stands. It only picks from what the project's
own files declare, and from the tables here and in the ecosystems.
"""

import re
from collections.abc import Iterable, Iterator

from .ecosystems import all_ecosystems, gathered, shipped_images
from .ecosystems.project import Project
from .ecosystems.setups import Lack, LackKind, Repair

_SIGNS: dict[str, LackKind] = {
    r"(?:sh|\d): (?:exec: |eval: )?([\w.+-]+): (?:command )?not found": "program",
    r"(?:make(?:\[\d+\])?|env): ['\u2018]?([\w.+-]+)['\u2019]?: No such file": "program",
    r"(\w+_config) executable not found": "program",
    r"fatal error: ([\w./+-]+\.h): No such file": "header",
    r"unrecognized arguments: (--?[\w-]+)": "option",
}
_HINTS = (
    r"No such file or directory: '([\w.+-]+)'",
    r"(?i)\b(?:requires?|needs?|missing|install|import|find|without|no)(?: (?:the|an?))?:? [`'\"]?([\w.+-]*\w)",
    r"(?i)\b([\w.+-]+)[`'\"]?(?: (?:module|package|library|binary|command|executable|program))?(?: is| was| are)?"
    r" (?:not (?:installed|found|available|present)|required|missing|needed|unavailable)",
)
"""For short texts that are known to be complaints, such as the reason for a skip."""
_PROGRAMS = {
    **{name: name for name in ("less", "curl", "wget", "unzip", "zip", "bzip2", "zstd", "jq", "rsync", "cmake")},
    **{name: name for name in ("zsh", "fish", "sqlite3", "graphviz", "pandoc", "gfortran", "gettext", "swig", "file")},
    "memcached": "memcached",
    "redis-server": "redis-server",
    "dot": "graphviz",
    "msgfmt": "gettext",
    "xgettext": "gettext",
    "hg": "mercurial",
    "svn": "subversion",
    "gpg": "gnupg",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "xz": "xz-utils",
    "pg_config": "libpq-dev",
    "mysql_config": "default-libmysqlclient-dev",
    "libmagic": "libmagic1",
}
_HEADERS = {
    "ffi.h": "libffi-dev",
    "zlib.h": "zlib1g-dev",
    "bzlib.h": "libbz2-dev",
    "lzma.h": "liblzma-dev",
    "yaml.h": "libyaml-dev",
    "sqlite3.h": "libsqlite3-dev",
    "libpq-fe.h": "libpq-dev",
    "jpeglib.h": "libjpeg-dev",
    "png.h": "libpng-dev",
    "gmp.h": "libgmp-dev",
    "lber.h": "libldap-dev",
    "sasl": "libsasl2-dev",
    "openssl": "libssl-dev",
    "libxml": "libxml2-dev",
    "libxslt": "libxslt1-dev",
    "curl": "libcurl4-openssl-dev",
}
"""Debian's packages, by a header's name or its first folder."""
_LONGEST_HINT = 300


def lacks_in(output: str) -> list[Lack]:
    """In the order in which the output names them."""
    signs = dict(gathered(lambda ecosystem: ecosystem.lacks.items())) | _SIGNS
    found = [
        (match.start(), Lack(kind, match[1][:80]))
        for sign, kind in signs.items()
        for match in re.finditer(sign, output)
    ]
    return list(dict.fromkeys(lack for _, lack in sorted(found)))


def hints_in(complaints: Iterable[str]) -> list[Lack]:
    texts = [text[:_LONGEST_HINT] for text in complaints]
    words = (word for text in texts for sign in _HINTS for word in re.findall(sign, text))
    return list(dict.fromkeys([*lacks_in("\n".join(texts)), *(Lack("hint", word) for word in words)]))


def programs_among(words: Iterable[str]) -> list[Lack]:
    """Takes the parameters of failing tests. A test that runs a missing program seldom says that it is missing."""
    return [Lack("program", word) for word in dict.fromkeys(words) if word in ("less", "zsh", "fish", "hg", "svn")]


def repairs_for(project: Project, lacks: Iterable[Lack], output: str = "") -> dict[Repair, str]:
    """Each repair with the name of what it supplies."""
    found = {
        Repair("image", name): image.summary for name, image in shipped_images().items() if image.lacked_in(output)
    }
    for lack in lacks:
        if repair := next(_repairs(project, lack), None):
            found.setdefault(repair, lack.name)
    return found


def _repairs(project: Project, lack: Lack) -> Iterator[Repair]:
    if lack.kind == "header" and (package := _HEADERS.get(lack.name.partition("/")[0])):
        yield Repair("system", package)
    yield from filter(None, (ecosystem.repair(project, lack) for ecosystem in all_ecosystems()))
    # In a hint, "file not found" is about some file, and not the program of that name.
    if lack.kind in ("program", "hint") and lack.name in _PROGRAMS and lack != Lack("hint", "file"):
        yield Repair("system", _PROGRAMS[lack.name])
    if image := _image_with(lack):
        yield Repair("image", image)


def _image_with(lack: Lack) -> str | None:
    having = (
        name for name, image in shipped_images().items() if lack.kind == "program" and lack.name in image.programs
    )
    return next(having, None)


def remedy_for(lack: Lack, *, tried_auto: bool = False, on_host: bool = False, declared: bool = True) -> str:
    """Advice for first checks that failed for it."""
    if on_host:
        remedy = "Unless that is the task, install it there, or use --engine docker with --setup auto."
        return f"The checks lack {lack.name}. This engine has the host's programs and loopbox's own Python. {remedy}"
    auto = "add --setup auto, which installs the project and its test dependencies, or --setup CMD"
    if tried_auto:
        auto = "install it with --setup CMD"
    if lack.kind == "option":
        return f"The checks do not know the option {lack.name}. If it comes from a plugin, {auto}."
    if lack.kind != "program":
        undeclared = "" if declared else ", which the project does not declare"
        return f"The checks cannot import {lack.name}{undeclared}. Unless that is the task, {auto}."
    if image := _image_with(lack):
        also = "" if tried_auto else ", and --setup auto if the project has dependencies"
        return f"The image has no {lack.name}. Add --image {image}{also}."
    if package := _PROGRAMS.get(lack.name):
        return f"The image has no {lack.name}. Add --setup 'apt-get update && apt-get install -y {package}'."
    return f"The checks cannot find the program {lack.name}. Choose an --image that has it, or {auto}."

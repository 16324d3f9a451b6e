"""Templates as single files that load nothing.

Every value is escaped, and has its control characters spelled out. Besides, the page's policy allows only its own
style sheet and script, by their hashes, and forbids that script to turn text into markup.
"""

import base64
import hashlib
import json
from functools import cache
from importlib import resources

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from loopbox import __version__
from loopbox.base.text import count, cut, one_line, visible

from . import figures
from .findings import TONES, counts_text, result_text
from .proof import place, proofs_text
from .side_by_side import line_pairs


def render(name: str, /, **values: object) -> str:
    """The template `name`.html, with the script `name`.js."""
    style, script = _asset("style.css"), _asset(f"{name}.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'"
    )
    return _templates().get_template(f"{name}.html").render(values, style=style, script=script, policy=policy)


def fragment(name: str, /, **values: object) -> Markup:
    return Markup(_templates().get_template(f"{name}.html").render(values))


def script_data(data: object) -> Markup:
    """JSON that cannot end its script element."""
    return Markup(json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    templates.filters |= {
        "brief": figures.brief,
        "count": count,
        "cut": cut,
        "dollars": figures.dollars,
        "duration": figures.duration,
        "number": "{:,}".format,
        "one_line": one_line,
        "percent": figures.percent,
        "counts_text": counts_text,
        "result_text": result_text,
        "place": place,
        "proofs_text": proofs_text,
        "line_pairs": line_pairs,
    }
    templates.globals |= {"tones": TONES, "version": __version__}
    return templates


@cache
def _asset(name: str) -> Markup:
    return Markup((resources.files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

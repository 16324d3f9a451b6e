import ast
import inspect
import json.decoder
import shlex
import textwrap

import pytest

from loopbox.checks.results import Trace
from loopbox.checks.trials import Traces
from loopbox.runner.guided.definitions import definitions
from loopbox.runner.guided.questions import edit_from
from loopbox.runner.guided.suspects import Sources, Suspect, suspects


@pytest.mark.parametrize("module", [json.decoder, shlex, textwrap])
def test_functions_are_where_pythons_own_parser_finds_them(module):
    source = inspect.getsource(module)
    nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    found = {(one.name, one.first, one.last) for one in definitions(source) if one.is_function}
    assert found == {(node.name, node.lineno, node.end_lineno) for node in nodes}


@pytest.mark.parametrize(
    "text",
    [
        "export async function it(a) {\n  if (a) {\n    go(a);\n  }\n}\n",
        "const it = (a, b) => {\n  return a;\n};\n",
        "const it = a => a + 1;\n",
        "module.exports.it = function ({\n  a,\n}) {\n  return a;\n};\n",
        "  it(a, b = 1) {\n    for (const fn of a) {\n      fn();\n    }\n  }\n",
        "def it(fns):\n    for fn in fns:\n        fn()\n",
        "pub(crate) fn it<T>(\n    a: T,\n) -> T {\n    a\n}\n",
        "func (s *Set) it(a int) int {\n\treturn a\n}\n",
        "  public static List<String> it(int a) throws Bad {\n    return null;\n  }\n",
        "static char *it(int a)\n{\n    return 0;\n}\n",
        "  def self.it(a)\n    a\n  rescue Bad\n    nil\n  end\n",
    ],
)
def test_functions_of_other_languages(text):
    [found] = definitions(f"before();\n\n{text}\nafter();\n")
    assert (found.name, found.text) == ("it", text)


SOURCE = "class A:\n    def f(self):\n        return 1\n\n\nclass B:\n    def f(self):\n        return 1\n"


def applied(reply, source=SOURCE, *, whole=True):
    """The reply is about the last function."""
    edit = edit_from(reply, Suspect("a.py", definitions(source)[-1], 1, ()), source, whole=whole)
    assert edit is None or source.count(edit.old) == 1
    return edit and source.replace(edit.old, edit.new)


@pytest.mark.parametrize(
    "source",
    [
        'def match(a,\n          b):  # noqa\n    """Doc."""\n    if a:\n        return 1\n',
        'class A:\n\tdef new(\n\t\tself,\n\t):\n\t\ttext = """\\\nmargin\n"""\n\t\treturn 1\n',
        "class A:\n    @property\n    def v(self):\n        return 0\n\n"
        "    @v.setter\n    def v(self, x):\n        return 1\n",
    ],
)
def test_a_faithful_reply_changes_only_what_it_changes(source):
    shown = "\n".join(one.code for one in definitions(source))
    assert applied(shown.replace("return 1", "return 2"), source) == source.replace("return 1", "return 2")


def test_an_import_that_a_reply_needs_is_added_once():
    source = '"""Some math."""\nfrom os import (\n    sep,\n)\n\n\ndef f():\n    return 1\n'
    reply = "import math\nimport sys\nfrom os import sep\ndef f():\n  return math.pi, sep"
    assert applied(reply, source) == source.replace("from", "import math\nfrom").replace("1", "math.pi, sep")


@pytest.mark.parametrize(
    "reply",
    [
        "def f(self):\n    return 2",
        "```python\nclass B:\n    def g(self):\n        pass\n\n    def f(self):\n        return 2\n\nprint(B())\n```",
        "Change\n```\nreturn 1\n```\nto\n```py\n\tdef f(self):\n\t\treturn 2\n",
    ],
)
def test_a_reply_replaces_the_one_function_that_was_asked_about(reply):
    assert applied(reply) == SOURCE[:-2] + "2\n"


def test_a_function_that_was_cut_off_is_not_used():
    assert applied("```\ndef f(self):\n    return 2", whole=False) is None
    assert applied("```\ndef f(self):\n    return 2\n\nprint(", whole=False) == SOURCE[:-2] + "2\n"


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("def it():\n" + "    go()\n" * 59, True),
        ("def it():\n" + "    go()\n" * 60, False),
        ("it = (\n" + "    1,\n" * 50_000 + ")\n", False),
    ],
    ids=["60 lines", "61 lines", "a table"],
)
def test_only_a_short_definition_is_a_suspect(source, found):
    sources = Sources(["a.py"], lambda path: source, lambda path: True)
    assert bool(suspects(Traces([Trace(error="it is wrong")], []), "", sources)) == found

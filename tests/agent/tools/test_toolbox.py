from typing import Annotated

import pytest

from loopbox.agent.messages import Call
from loopbox.agent.tools.tool import tool
from loopbox.agent.tools.toolbox import Toolbox
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError


def save(path: str, content: str = "", timeout: Annotated[float | None, "Seconds"] = None, json: bool = False) -> str:
    """Save a file."""
    return repr((path, content, timeout, json))


def run(args, name="save", **options):
    return Toolbox([tool(save)], Deadline(), limit=lambda: 200, **options).run(Call("1", name, args))


def test_the_schema_comes_from_the_function():
    spec = tool(save).spec
    assert (spec.name, spec.description, spec.schema["required"]) == ("save", "Save a file.", ["path"])
    assert spec.schema["properties"]["timeout"] == {"type": "number", "description": "Seconds"}
    assert list(spec.schema["properties"]) == ["path", "content", "timeout", "json"]


@pytest.mark.parametrize(
    ("args", "got"),
    [
        ({"path": "a", "timeout": "30", "json": "true"}, ("a", "", 30.0, True)),
        ({"file_path": "a", "content": '{"a": 1}', "timeout": None}, ("a", '{"a": 1}', None, False)),
        ({"path": 7, "content": {"a": 1}}, ("7", '{\n  "a": 1\n}\n', None, False)),
        ({"path": "\ud800"}, ("\ufffd", "", None, False)),
    ],
)
def test_arguments_are_read_by_the_schema(args, got):
    assert run(args).text == repr(got)


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("load", {}, "no tool named 'load'. The tools are: save"),
        ("save", {}, "path: Field required"),
        ("save", {"path": "a", "mode": 1}, "mode: Extra"),
        ("save", {"path": "a", "timeout": "nan"}, "timeout"),
    ],
)
def test_a_bad_call_is_a_result(name, args, cause):
    result = run(args, name)
    assert not result.ok
    assert cause in result.text


def test_results_are_bounded_and_masked_first():
    result = run({"path": "secret" * 1000}, mask=lambda text: text.replace("secret", "*"))
    assert len(result.text) <= 200
    assert "characters cut" in result.text
    assert "sec" not in result.text


def test_a_function_without_types_is_refused():
    def loose(x):
        return x

    with pytest.raises(InputError, match="types"):
        tool(loose)

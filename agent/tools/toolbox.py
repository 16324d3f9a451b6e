"""Typed functions as tools. The schema that the model sees and the check of its arguments are one object."""

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from loopbox.agent.messages import Call, Reply, ToolResult, ToolSpec
from loopbox.base.errors import InputError, SandboxError
from loopbox.base.text import cut, encodable

from . import notices

# Names that models bring from other harnesses.
_SYNONYMS = {
    "command": "cmd",
    "file_path": "path",
    "filename": "path",
    "old_string": "old",
    "old_str": "old",
    "new_string": "new",
    "new_str": "new",
}
_ARGUMENTS = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class CannotRun(Exception):
    """The call could not be carried out. The message is the result that the model reads."""


@dataclass(frozen=True)
class Outcome:
    text: str
    exit_code: int | None = None


@dataclass(frozen=True)
class Tool:
    """A function that a model can call. Make one with `tool`."""

    spec: ToolSpec
    function: Callable[..., object]
    arguments: type[BaseModel] | None = None
    finishes: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        return self.function(*args, **kwargs)

    def parse(self, args: dict[str, Any]) -> dict[str, Any]:
        if self.arguments is None:
            return args
        fields = {field.alias: field for field in self.arguments.model_fields.values()}
        given = {}
        for written, value in args.items():
            synonym = _SYNONYMS.get(written)
            name = synonym if written not in fields and synonym in fields and synonym not in args else written
            field = fields.get(name)
            if field and field.annotation is str and isinstance(value, dict | list) and name == "content":
                value = json.dumps(value, indent=2, ensure_ascii=False) + "\n"  # The server decoded a JSON file.
            if value is not None or not field or field.is_required():
                given[name] = encodable(value) if isinstance(value, str) else value
        try:
            parsed = self.arguments.model_validate(given)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise CannotRun(f"Bad arguments: {faults}. {self.spec.name} takes: {', '.join(map(str, fields))}") from None
        return {str(field.alias): getattr(parsed, key) for key, field in self.arguments.model_fields.items()}


def tool(function: Callable[..., object]) -> Tool:
    """Make a tool of a typed function. Its docstring describes it, and `Annotated[int, "text"]` an argument."""
    name = getattr(function, "__name__", "")
    if not (name.isidentifier() and name.isascii() and len(name) <= 64) or inspect.iscoroutinefunction(function):
        raise InputError(f"{function!r} cannot be a tool. Use a plain `def` with a short ASCII name.")
    try:
        hints, fields = get_type_hints(function, include_extras=True), {}
    except NameError as error:
        raise InputError(f"The tool {name} has a type that is not imported at run time: {error}.") from None
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        hint = hints.get(parameter.name)
        if hint is None or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(f"The tool {name} needs plain, named parameters with types, unlike `{parameter}`.")
        notes = [note for note in get_args(hint)[1:] if isinstance(note, str)] if get_origin(hint) is Annotated else []
        default = ... if parameter.default is parameter.empty else parameter.default
        described: dict[str, Any] = {"description": notes[0]} if notes else {}
        # Aliases let a parameter have a name that pydantic keeps for itself, such as `json` or `schema`.
        fields[f"argument_{place}"] = (hint, Field(default, alias=parameter.name, **described))
    try:
        arguments: type[BaseModel] = create_model(name, __config__=_ARGUMENTS, **fields)  # type: ignore[call-overload]
        schema = _plain(arguments.model_json_schema())
    except PydanticUserError as error:
        raise InputError(f"The tool {name} has a parameter whose type JSON cannot hold. Use plain types.") from error
    return Tool(ToolSpec(name, " ".join((inspect.getdoc(function) or name).split()), schema), function, arguments)


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """Without titles and nullable unions, which cost tokens and confuse the templates of small models."""
    schema.pop("title", None)
    for entry in schema["properties"].values():
        entry.pop("title", None)
        if entry.get("default", ...) is None:
            del entry["default"]
            if len(kinds := [kind for kind in entry.get("anyOf", []) if kind != {"type": "null"}]) == 1:
                del entry["anyOf"]
                entry.update(kinds[0])
    return schema


Guard = Callable[[Call], str | None]
"""Returns why a call may not run."""


class Toolbox:
    """Runs calls. Whatever is wrong with a call becomes a result for the model to read."""

    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        limit: Callable[[], int],
        guards: Sequence[Guard] = (),
        after: Callable[[Call, ToolResult], str | None] = lambda call, result: None,
        mask: Callable[[str], str] = str,
    ) -> None:
        self._tools = {tool.spec.name: tool for tool in tools}
        self._limit, self._guards, self._after, self._mask = limit, guards, after, mask

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self._tools.values())

    def finishes(self, call: Call) -> bool:
        return call.tool in self._tools and self._tools[call.tool].finishes

    def done_last(self, reply: Reply) -> Reply:
        return replace(reply, calls=tuple(sorted(reply.calls, key=self.finishes)))

    def run(self, call: Call) -> ToolResult:
        try:
            tool, call = self._admit(call)
            value = tool.function(**call.args)
        except SandboxError:
            raise
        except (Exception, SystemExit) as error:  # A user's own tool may raise anything.
            text = str(error) if isinstance(error, CannotRun) else f"{type(error).__name__}: {error}"
            return ToolResult(call.id, self._shown(text), ok=False)
        outcome = value if isinstance(value, Outcome) else Outcome(_as_text(value))
        text = encodable(self._mask(outcome.text)) if tool.finishes else self._shown(outcome.text)
        result = ToolResult(call.id, text, exit_code=outcome.exit_code)
        if remark := self._after(call, result):
            remark = cut(remark, self._limit() // 4)
            return replace(result, text=self._shown(f"{cut(text, self._limit() - len(remark) - 2)}\n\n{remark}"))
        return result

    def _admit(self, call: Call) -> tuple[Tool, Call]:
        if call.problem:
            raise CannotRun(call.problem)
        if call.tool not in self._tools:
            raise CannotRun(f"There is no tool named {call.tool!r}. The tools are: {', '.join(self._tools)}")
        tool = self._tools[call.tool]
        call = replace(call, args=tool.parse(call.args))
        for guard in self._guards:
            if reason := guard(call):
                raise CannotRun(notices.blocked(reason))
        return tool, call

    def _shown(self, text: str) -> str:
        return cut(encodable(self._mask(text)), self._limit())


def _as_text(value: object) -> str:
    if isinstance(value, dict | list):
        try:
            return json.dumps(value, ensure_ascii=False, default=str)
        except (TypeError, ValueError):
            return str(value)
    return str(value)

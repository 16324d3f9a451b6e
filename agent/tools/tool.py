"""Typed functions as tools. The schema that the model sees and the check of its arguments are one object."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from loopbox.agent.messages import ResultKind, ToolResult, ToolSpec
from loopbox.base.deadline import Deadline
from loopbox.base.errors import InputError
from loopbox.base.text import encodable
from loopbox.sandbox.box import Background

# Names that models bring from other harnesses.
_SYNONYMS = {
    "command": "cmd",
    "file_path": "path",
    "filename": "path",
    "file_text": "content",
    "old_string": "old",
    "old_str": "old",
    "new_string": "new",
    "new_str": "new",
    "run_in_background": "background",
}
_COMMENTS = frozenset({"description", "explanation", "justification", "purpose", "reason", "thought", "security_risk"})
"""Arguments that only say why a call is made. Any other that a tool lacks might have changed what it does."""
_ARGUMENTS = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class CannotRun(Exception):
    """The call could not be carried out. The message is the result that the model reads."""


@dataclass(frozen=True)
class Outcome:
    """What a tool returns if it has more to tell than text."""

    text: str
    kind: ResultKind = "ran"
    exit_code: int | None = None
    job: Background | None = None

    def as_result(self, call_id: str) -> ToolResult:
        return ToolResult(call_id, self.text, self.kind, self.exit_code, self.job)


@dataclass(frozen=True)
class Tool:
    """A function that a model can call. Make one with `tool`."""

    spec: ToolSpec
    function: Callable[..., object]
    arguments: type[BaseModel] | None = None
    changes: bool = True
    """It can change the workspace."""
    ends: Literal["done", "gave_up"] | None = None
    """Calling it asks to end the run, for this reason."""
    offered: bool = True
    """False for one that the model is not told of, and may know from another harness."""
    built_in: bool = False
    """One of loopbox's own, into which the calls of other harnesses are translated."""
    takes_deadline: bool = False
    """`function` is given the deadline that it must obey, before the model's arguments."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> object:
        return self.function(*args, **kwargs)

    def in_own_names(self, args: dict[str, Any]) -> dict[str, Any]:
        if self.arguments is None:
            return args
        own = {field.alias for field in self.arguments.model_fields.values()}
        renamed = {old: new for old, new in _SYNONYMS.items() if old not in own and new in own and new not in args}
        return {renamed.get(name, name): value for name, value in args.items() if name in own or name not in _COMMENTS}

    def parse(self, args: dict[str, Any]) -> dict[str, Any]:
        if self.arguments is None:
            return args
        fields = {field.alias: field for field in self.arguments.model_fields.values()}
        given = {}
        for name, value in self.in_own_names(args).items():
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
    parameters = list(inspect.signature(function).parameters.values())
    takes_deadline = bool(parameters) and hints.get(parameters[0].name) is Deadline
    for place, parameter in enumerate(parameters[takes_deadline:]):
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
    spec = ToolSpec(name, " ".join((inspect.getdoc(function) or name).split()), schema)
    return Tool(spec, function, arguments, takes_deadline=takes_deadline)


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

"""From calls as a server gave them to calls that can run and be sent back. Broken arguments are never repaired."""

import hashlib
import json
import re
from dataclasses import replace
from typing import Any

from loopbox.agent.messages import Call, Ending, Message, Page, Reply, ToolResult
from loopbox.base.text import encodable

from .loose_json import Json, at, mapping, mappings
from .wires.base import RawCall

CUT_OFF = (
    "This call was not run: your reply was cut off before its end. "
    "Work in smaller steps: make fewer calls at once, and write a long file in several parts."
)
REFUSED = "This call was not run: the server withheld the reply that it was part of."
BROKEN = (
    "This call was not run: its arguments are not one complete JSON object, and may have been cut off. "
    "Send it again with valid JSON. If it was long, work in smaller steps."
)
_DEEPEST = 50
ANTHROPIC_IDS = re.compile(r"[A-Za-z0-9_-]+")
PLAINEST_IDS = re.compile(r"[A-Za-z0-9]{9}")
"""All that Mistral's templates accept. Ids that loopbox makes are of this kind."""


def to_calls(raw_calls: list[RawCall], ending: Ending, page: Page) -> tuple[Call, ...]:
    if not raw_calls:
        return ()
    schemas = {tool.name: tool.schema for tool in page.tools}
    taken = {call.id for message in page.messages if isinstance(message, Reply) for call in message.calls}
    calls = []
    for raw in raw_calls:
        call_id = _unique(raw.id, taken, len(page.messages))
        taken.add(call_id)
        name = plain_name(raw.name) if plain_name(raw.name) in schemas else encodable(raw.name[:200])
        if ending != "complete":
            calls.append(Call(call_id, name, {}, CUT_OFF if ending == "cut_off" else REFUSED))
            continue
        try:
            calls.append(Call(call_id, name, _arguments(raw.arguments, schemas.get(name, {}))))
        except (ValueError, RecursionError):
            calls.append(Call(call_id, name, {}, BROKEN))
    return tuple(calls)


def plain_name(name: str) -> str:
    """Without the namespace and the template tokens that some servers leave on it."""
    return name.partition("<|")[0].strip().removeprefix("functions.")


def mended(text: str) -> str:
    """Join the halves of a character that came in two events, and replace halves that stay alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def with_ids(page: Page, valid: re.Pattern[str]) -> Page:
    """For a server that did not make the ids, and is particular. An id is given the same new one each time."""

    def fitting(given: str) -> str:
        return given if valid.fullmatch(given) else _made_id(given)

    def renamed(message: Message) -> Message:
        if isinstance(message, ToolResult) and not valid.fullmatch(message.call_id):
            return replace(message, call_id=fitting(message.call_id))
        if isinstance(message, Reply) and not all(valid.fullmatch(call.id) for call in message.calls):
            return replace(message, calls=tuple(replace(call, id=fitting(call.id)) for call in message.calls))
        return message

    return replace(page, messages=tuple(map(renamed, page.messages)))


def _unique(given: str, taken: set[str], place: int) -> str:
    candidate = given if re.fullmatch(r"[!-~]{1,40}", given) else ""
    while not candidate or candidate in taken:
        candidate = _made_id(f"{place} {len(taken)} {candidate}")
    return candidate


def _made_id(seed: str) -> str:
    return hashlib.sha256(seed.encode()).hexdigest()[:9]


def _arguments(given: Any, schema: Json) -> Json:
    for _ in range(2):
        if isinstance(given, str):
            given = json.loads(given, strict=False) if given.strip() else None
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise ValueError("not an object")
    args: Json = sound({key: _fitted(value, mapping(schema, "properties", key)) for key, value in given.items()})
    return args


def _fitted(value: Any, schema: Json) -> Any:
    """Text formats give every value as a string, and some servers parse a file's content if it looks like JSON."""
    declared = [
        at(option, "type") or ("$ref" in option and "object") for option in (schema, *mappings(schema, "anyOf"))
    ]
    types = {kind for kinds in declared for kind in (kinds if isinstance(kinds, list) else [kinds]) if kind}
    if isinstance(value, dict) and types - {"null"} == {"string"}:
        return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    if not isinstance(value, str) or not types or "string" in types:
        return value
    word = value.strip()
    try:
        return sound(json.loads({"True": "true", "False": "false", "None": "null"}.get(word, word), strict=False))
    except (ValueError, RecursionError):
        return value


def sound(value: Any, depth: int = 0) -> Any:
    """Raises ValueError for what Python parses but no server would take back."""
    if depth > _DEEPEST:
        raise ValueError("nested too deeply")
    if isinstance(value, str):
        return mended(value)
    if isinstance(value, dict):
        return {mended(str(key)): sound(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sound(item, depth + 1) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and abs(value) < float("inf")):
        return value
    raise ValueError("not JSON")

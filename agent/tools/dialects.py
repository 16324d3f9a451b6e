"""Calls as models learnt them in other harnesses, put into the box's own tools. Pure."""

import posixpath
import re
import shlex
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from loopbox.agent.messages import Call

from .paths import shell_word

_NAMES = {
    **dict.fromkeys(("bash", "shell", "execute_bash", "exec_command", "shell_command"), "run_command"),
    **dict.fromkeys(("run_shell_command", "execute_command", "container.exec"), "run_command"),
    "read": "read_file",
    "write": "write_file",
    "edit": "edit_file",
}
_EDITORS = ("str_replace_editor", "str_replace_based_edit_tool")
FOREIGN_TOOLS = frozenset({*_NAMES, *_EDITORS, "apply_patch"})
_EDITOR_COMMANDS = {"view": "read_file", "create": "write_file", "str_replace": "edit_file", "insert": "insert_lines"}
_PATCHING = re.compile(
    r"\s*(?:cd (?P<q>['\"]?)(?P<folder>[\w ./~-]*[\w./~-])(?P=q) *(?:&&|;|\n)\s*)?"
    r"apply_?patch *<<-? *(?P<quote>['\"]?)(?P<mark>\w+)(?P=quote) *\n"
    r"(?P<patch>.*?)\n(?P=mark)[ \t]*(?:\n(?P<rest>.*)|\Z)",
    re.S,
)
_PATCH_ALONE = "Nothing was run: apply_patch must be a command by itself. Send the rest as another call."


def translated(call: Call, tools: Collection[str]) -> Call:
    """A call of a tool that exists keeps its name. One that cannot be understood is left as it is."""
    name, args = call.tool, dict(call.args)
    if name not in tools:
        name, args = _of_editor(args) if name in _EDITORS else (_NAMES.get(name.lower(), name), args)
    if name not in tools or call.problem:
        return call
    call = replace(call, tool=name, args=args)
    if name == "apply_patch" and "input" in args:
        return replace(call, args={"patch" if key == "input" else key: value for key, value in args.items()})
    return _of_command(call, patches="apply_patch" in tools) if name == "run_command" else call


def _of_editor(args: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    name = _EDITOR_COMMANDS.get(str(args.pop("command", None)), "")
    match args.pop("view_range", None):
        case [int(first), int(last)]:
            args |= {"offset": first} | ({"limit": last - first + 1} if last >= first else {})
    if name == "edit_file" and not any(key.startswith("new") for key in args):
        args["new"] = ""
    if name == "insert_lines" and "new_str" in args:
        args["insert_text"] = args.pop("new_str")
    return name, args


def _of_command(call: Call, *, patches: bool) -> Call:
    args = dict(call.args)
    command = args.pop("cmd" if "cmd" in args else "command", None)
    folder = args.pop("workdir" if "workdir" in args else "cwd", None) or ""
    if isinstance(args.get("timeout_ms"), int | float):
        args["timeout"] = args.pop("timeout_ms") / 1000
    match command:
        case ["apply_patch", str(patch)] if patches:
            return replace(call, tool="apply_patch", args={"patch": patch, "folder": folder})
        case [str(shell), "-c" | "-lc", str(script)] if shell.endswith("sh"):  # A login shell would reset PATH.
            command = script
        case [*words] if all(isinstance(word, str) for word in words):
            command = shlex.join(words)
    if not isinstance(command, str) or not isinstance(folder, str):
        return call
    if patches and (heredoc := _PATCHING.match(command)):
        if (heredoc["rest"] or "").strip():
            return replace(call, args={}, problem=_PATCH_ALONE)
        folder = posixpath.join(folder, heredoc["folder"] or "")
        return replace(call, tool="apply_patch", args={"patch": heredoc["patch"], "folder": folder})
    return replace(call, args={"cmd": f"cd {shell_word(folder)} || exit; {command}" if folder else command, **args})

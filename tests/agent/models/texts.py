"""Calls as models write them in text, and pieces of such calls."""

import json
import re

from loopbox.agent.messages import Page, Prompt, Reply
from loopbox.agent.models.calls import to_calls
from loopbox.agent.models.text.finding import find_calls
from loopbox.agent.models.text.thinking import split_thinking
from tests.agent.models.talking import TOOLS

ARGS = '{"cmd": "ls", "timeout": 30}'
JSON = f'{{"name": "run_command", "arguments": {ARGS}}}'
XML = "<function=run_command>\n<parameter=cmd>\nls\n</parameter>\n<parameter=timeout>\n30\n</parameter>\n</function>"
HERMES = f"<tool_call>\n{JSON}\n</tool_call>"
INVOKE = (
    '<invoke name="run_command">\n<parameter name="cmd">ls</parameter>\n'
    '<parameter name="timeout">30</parameter>\n</invoke>'
)
DEEPSEEK = "<|tool_calls_begin|><|tool_call_begin|>%s<|tool_call_end|><|tool_calls_end|>"
WIDE = str.maketrans("|_", "\uff5c\u2581")
SEPARATOR = "<|tool_sep|>".translate(WIDE)
OTHER_FAMILIES = [
    "<tool_call>run_command\n<arg_key>cmd</arg_key>\n<arg_value>ls</arg_value>\n"
    "<arg_key>timeout</arg_key><arg_value>30</arg_value>\n</tool_call>",
    DEEPSEEK.translate(WIDE) % f"function{SEPARATOR}run_command\n```json\n{ARGS}\n```",
    DEEPSEEK.translate(WIDE) % f"run_command{SEPARATOR}{ARGS}",
    re.sub("<(/?)", "<\\1\uff5cDSML\uff5c", f"<tool_calls>\n{INVOKE}\n</tool_calls>").replace(
        'd">ls', 'd" string="true">ls'
    ),
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.run_command:0"
    f"<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
    f"<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>",
    '<|tool_call>call:run_command{cmd:<|"|>ls<|"|>,timeout:30}<tool_call|>',
    "<start_function_call>call:run_command{cmd:<escape>ls<escape>,timeout:30}<end_function_call>",
]
"""GLM, three of DeepSeek, Kimi, MiniMax, and two of Gemma."""
SHAPES = [
    HERMES,
    f"<tool_call>{JSON}",
    f"<tools>{JSON}</tools>",
    f"<tools>\n{HERMES}\n</tools>",
    f"<tool_call>\n{XML}\n</tool_call>",
    f"{XML}\n</tool_call>",
    XML,
    f"<function=run_command>{ARGS}</function>",
    f"[TOOL_CALLS] [{JSON}]",
    f"[TOOL_CALLS]run_command[ARGS]{ARGS}",
    JSON.replace("arguments", "parameters"),
    "<|python_tag|>" + JSON.replace("arguments", "parameters") + "<|eom_id|>",
    JSON,
    json.dumps(json.loads(JSON), indent=2),
    json.dumps({"type": "function", "function": {"name": "run_command", "arguments": ARGS}}),
    f"```json\n{JSON}\n```",
    f"```xml\n{HERMES}\n```",
    f"<tool_call>\n```json\n{JSON}\n```\n</tool_call>",
    '[run_command(cmd="ls", timeout=30)]',
    f"<|channel|>commentary to=functions.run_command <|constrain|>json<|message|>{ARGS}<|call|>",
    f"<|start|>assistant to=functions.run_command<|channel|>commentary json<|message|>{ARGS}",
    *OTHER_FAMILIES,
]
FRAGMENTS = [
    *SHAPES,
    *[
        "<tool_call>",
        "</tool_call>",
        "<function=done>",
        "<parameter=a>",
        "</parameter>",
        "<think>",
        "</think>",
        "[TOOL_CALLS]",
        "[ARGS]",
    ],
    *(
        '[done(a="',
        "[done(a=[",
        '{"name":',
        '{"name": "done", "arguments": ',
        "to=functions.",
        "<tool_response>",
        "<|a|>",
    ),
    *(
        "```",
        '"""',
        "\n",
        " ",
        "\\",
        '"',
        "'",
        "[",
        "]",
        "{",
        "}",
        ")",
        "\0",
        "\ud800",
        "9" * 50,
        "\\777",
        "1if 1else 1",
    ),
]
PAGE = Page("", TOOLS, (Prompt("go"),))


def read(text, **options):
    prose, raw = find_calls(split_thinking(text)[1], {tool.name for tool in TOOLS}, **options)
    return Reply(prose, to_calls(raw, "complete", PAGE))

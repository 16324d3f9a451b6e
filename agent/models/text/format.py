"""Tools for a model that has none: they are described in the prompt, and calls and results become plain text."""

import json

from loopbox.agent.messages import Message, Page, Prompt, Reply

_GUIDE = """\
# Tools

You act by calling tools. These are the tools, each with the JSON schema of its arguments:

{tools}

To call one, end your reply with a block like this, on lines of its own:

<tool_call>
{{"name": "TOOL_NAME", "arguments": {{"ARGUMENT": "VALUE"}}}}
</tool_call>

Write valid JSON, one block for each call. Then stop: each result comes back in a <tool_response> block."""


def as_text(page: Page) -> Page:
    tools = "\n".join(
        json.dumps({"name": t.name, "description": t.description, "parameters": t.schema}, ensure_ascii=False)
        for t in page.tools
    )
    system = f"{page.system}\n\n{_GUIDE.format(tools=tools)}".lstrip() if tools else page.system
    return Page(system, (), tuple(map(_plain, page.messages)))


def thoughtless_as_text(page: Page) -> Page:
    """For servers that refuse a call without the thinking that led to it, which compaction has dropped."""
    messages, thoughtless = [], False
    for message in page.messages:
        if isinstance(message, Reply):
            thoughtless = message.native is None
        messages.append(_plain(message) if thoughtless else message)
    return Page(page.system, page.tools, tuple(messages))


def _plain(message: Message) -> Message:
    if isinstance(message, Prompt):
        return message
    if not isinstance(message, Reply):
        return Prompt(f"<tool_response>\n{message.text}\n</tool_response>")
    calls = (json.dumps({"name": call.tool, "arguments": call.args}, ensure_ascii=False) for call in message.calls)
    return Reply("\n".join([message.text, *(f"<tool_call>\n{call}\n</tool_call>" for call in calls)]).strip())

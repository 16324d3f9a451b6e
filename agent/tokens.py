"""Estimates of size, for what a server has not counted yet."""

import json

from .messages import Message, Page, Reply

BYTES_PER_TOKEN = 3.5
"""Code and logs take more tokens than prose. Counting bytes also covers scripts with a token per character."""
_FRAME = 6


def of_text(text: str) -> int:
    return int(len(text.encode(errors="replace")) / BYTES_PER_TOKEN) + 1


def of_message(message: Message) -> int:
    size = _FRAME + of_text(message.text)
    for call in message.calls if isinstance(message, Reply) else ():
        size += _FRAME + of_text(f"{call.tool}{call.args}")
    return size


def of_page(page: Page) -> int:
    tools = sum(_FRAME + of_text(tool.name + tool.description + json.dumps(tool.schema)) for tool in page.tools)
    return of_text(page.system) + tools + sum(map(of_message, page.messages))

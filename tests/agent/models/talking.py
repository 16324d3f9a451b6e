"""A conversation with a connected model, as the loop would hold it."""

import json

from loopbox.agent.messages import Page, Prompt, ToolResult, ToolSpec
from loopbox.agent.model import Delta, Remark
from loopbox.agent.models.client import connect
from loopbox.agent.models.endpoint import Endpoint
from loopbox.base.deadline import Deadline
from tests.support.server import Turn

TEXT = {"type": "string"}
OPTIONAL_NUMBER = {"anyOf": [{"type": "integer"}, {"type": "null"}]}


def spec(name, **properties):
    return ToolSpec(name, f"Does {name}.", {"type": "object", "properties": properties})


TOOLS = (
    spec("run_command", cmd=TEXT, timeout=OPTIONAL_NUMBER, background={"type": "boolean"}),
    spec("write_file", path=TEXT, content=TEXT),
    spec("done", summary=TEXT),
)


class Talk:
    def __init__(self, server, pause=None, **settings):
        self.server, self.heard = server, []
        self.system, self.tools, self.messages = "Be brief.", TOOLS, [Prompt("Fix the bug.")]
        self.model = connect(Endpoint(**settings), Deadline(), self.heard.append, pause)

    def ask(self, result="ok", deadline=None):
        """Ask once, and answer each call with `result`."""
        page = Page(self.system, self.tools, tuple(self.messages))
        reply = self.model.ask(page, deadline or Deadline(), self.heard.append)
        results = [
            ToolResult(call.id, call.problem or result, "error" if call.problem else "ran") for call in reply.calls
        ]
        self.messages += [reply, *(results or [Prompt(result)])]
        return reply

    @property
    def remarks(self):
        return [event for event in self.heard if isinstance(event, Remark)]

    @property
    def streamed(self):
        return "".join(event.text for event in self.heard if isinstance(event, Delta))

    @property
    def sent(self):
        return self.server.requests[-1].body

    def close(self):
        self.model.close()


def made(reply):
    return [(call.tool, call.args) for call in reply.calls]


def events(*data):
    """A turn that streams exactly these events."""
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in data)
    return Turn(body=body.encode(), headers={"Content-Type": "text/event-stream"})


def deltas(*parts, finish="stop"):
    return events(*({"choices": [{"delta": part}]} for part in parts), {"choices": [{"finish_reason": finish}]})

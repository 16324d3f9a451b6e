"""A scripted model on loopback that answers at once, for both runners. The task says what it is to do.

The tests' server checks every request against the real APIs' rules, which would cost more than the runners do.
"""

import json
import os
import re
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
COMMANDS = {
    "echo": "echo step {turn}",
    "flood": "yes 0123456789abcdefghi | head -c 500000000",
    "read": "seq {turn}000 {turn}400",
    "edit": "echo {turn} >> file0.txt",
}
_TASK = re.compile(rb"bench-(\w+)-(\d+)-([a-z]+)")


def task(turns: int, command: str = "echo") -> str:
    """`turns` replies in all: commands, then the runner's own way to finish."""
    return f"bench-{uuid.uuid4().hex}-{turns}-{command}"


class InstantModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked: dict[str, list[float]] = defaultdict(list)
        """When each task's requests came."""
        self.sent = self.repeated = 0
        """For the `read` script: characters of input, and those that began the request before too."""
        self._previous = ""

    def reply_to(self, data: bytes) -> tuple[str, Json] | None:
        """The call to make. None for a request without tools, which asks for a summary."""
        body, found = json.loads(data), _TASK.search(data)
        assert found
        if found[3] == b"read":
            page = json.dumps([body.get("tools"), body["messages"]])
            self.sent += len(page)
            self.repeated += len(os.path.commonprefix([page, self._previous]))  # noqa: RUF071 (not paths)
            self._previous = page
        if not body.get("tools"):
            return None
        times = self.asked[found[0].decode()]
        times.append(time.monotonic())
        last, command = len(times) >= int(found[2]), COMMANDS[found[3].decode()].format(turn=len(times))
        if len(body["tools"]) == 1:
            return "bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" if last else command}
        return ("done", {"summary": "Finished."}) if last else ("run_command", {"cmd": command})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: InstantModel

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._send(404, "application/json", "{}")

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers["Content-Length"]))
        if long := re.search(rb'"stream (\d+)"', data):
            return self._flood(int(long[1]) << 20)
        if not _TASK.search(data):
            return self.do_GET()
        call, tokens = self.server.reply_to(data), len(data) // 4
        streaming = re.search(rb'"stream": ?true', data)
        if self.path.startswith("/v1/messages"):
            message = _anthropic(call, tokens)
            text = _anthropic_events(message) if streaming else json.dumps(message)
        else:
            text = (
                f"data: {_chat(call, tokens, 'delta')}\n\ndata: [DONE]\n\n"
                if streaming
                else _chat(call, tokens, "message")
            )
        return self._send(200, "text/event-stream" if streaming else "application/json", text)

    def _flood(self, size: int) -> None:
        events = f"data: {json.dumps({'choices': [{'delta': {'content': 'word ' * 40}}]})}\n\n".encode() * 256
        end, count = f"data: {_chat(None, 1, 'delta')}\n\ndata: [DONE]\n\n".encode(), size // len(events)
        self.send_response(200)
        self.send_header("Content-Length", str(count * len(events) + len(end)))
        self.end_headers()
        self.wfile.writelines([events] * count + [end])

    def _send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


def _chat(call: tuple[str, Json] | None, tokens: int, key: str) -> str:
    message: Json = {"role": "assistant", "content": "Next."}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": uuid.uuid4().hex[:9], "type": "function", "function": function}]
    choice = {"index": 0, key: message, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
    kind = "chat.completion.chunk" if key == "delta" else "chat.completion"
    return json.dumps({"id": "1", "object": kind, "created": 0, "model": "m", "choices": [choice], "usage": usage})


def _anthropic(call: tuple[str, Json] | None, tokens: int) -> Json:
    block: Json = {"type": "text", "text": "Next."}
    if call:
        block = {"type": "tool_use", "id": uuid.uuid4().hex[:9], "name": call[0], "input": call[1]}
    ending = {"stop_reason": "tool_use" if call else "end_turn", "usage": {"input_tokens": tokens, "output_tokens": 20}}
    return {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [block], **ending}


def _anthropic_events(message: Json) -> str:
    block = message["content"][0]
    if "input" in block:
        start, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
    events = [
        {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


@contextmanager
def instant_model() -> Iterator[InstantModel]:
    with InstantModel() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

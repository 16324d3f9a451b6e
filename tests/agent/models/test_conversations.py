"""Random conversations through every wire: no request is invalid, and each one extends the last."""

import json
import random
from dataclasses import asdict, replace

import pytest

from loopbox.agent.messages import Prompt, Reply
from loopbox.agent.model import Overflow
from tests.support.server import Turn, fail

TEXTS = ["", " ", "ok", "é🙂\ud83d", "\0\x1b[0m", "<think>a</think>", "line\n" * 900, '<tool_call>{"name": "done"}']
ARGUMENTS = [{}, {"cmd": "ls\udc80"}, "", '{"cmd": "ha', '"{}"', "null", "[]", '{"n": 1e999}']


def random_turn(chance):
    if chance.random() < 0.08:
        return fail(chance.choice([429, 500, 529]))
    calls = [
        (chance.choice(["run_command", "done", "no such"]), chance.choice(ARGUMENTS), chance.choice([None, "", "a"]))
        for _ in range(chance.choice([0, 1, 1, 3]))
    ]
    return Turn(
        text=chance.choice(TEXTS),
        calls=tuple(calls),
        thinking=chance.choice([None, "", "hm"]),
        ending=chance.choice(["complete"] * 5 + ["cut_off", "refused"]),
        usage=chance.choice(["counted", "counted", None]),
        fault=chance.choice([None] * 30 + ["early", "drop", "error", "garbage"]),
    )


def unmarked(body):
    return json.loads(json.dumps(body).replace(', "cache_control": {"type": "ephemeral"}', ""))


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.slow), 1, 2, 3])
def test_random_conversations(serve, talk, wire, seed):
    chance = random.Random(seed)
    pose = [None, "vllm", "llama.cpp", None][seed]
    server = serve(lambda _: random_turn(chance), pose=pose, window=[10**6, 4096, 8000, 6000][seed])
    chat = talk(server, wire, tool_format="text" if seed == 3 else "auto")
    history, last = "input" if wire == "responses" else "messages", None
    for _ in range(30):
        try:
            reply = chat.ask(chance.choice(TEXTS))
        except Overflow:
            starts = [index for index, message in enumerate(chat.messages) if isinstance(message, Reply)]
            kept = chat.messages[starts[-1] :] if len(starts) > 1 else []
            kept = [replace(message, native=None) if isinstance(message, Reply) else message for message in kept]
            chat.messages, last = [chat.messages[0], Prompt("Summary."), *kept], None
            continue
        json.dumps(asdict(reply), allow_nan=False)
        body = unmarked(chat.sent)
        assert last is None or {**body, history: body[history][: len(last[history])]} == last
        last = body
        chat.messages += [Prompt(chance.choice(TEXTS))] * (chance.random() < 0.2)
    assert not server.refused
    assert bool(server.overflows) == (seed > 0)

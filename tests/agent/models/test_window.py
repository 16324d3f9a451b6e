import pytest

from loopbox.agent.messages import Page, Prompt, Reply
from loopbox.agent.model import Overflow
from loopbox.agent.models.window import TruncationWatch
from tests.agent.models.talking import TOOLS
from tests.support.server import fail, say, use

LS = use("run_command", cmd="ls")
LIMIT = "This model's maximum context length is 4096 tokens. However, "
CODE = "def median(values):\n    return sorted(values)[len(values) // 2]\n"


def test_the_window_is_learnt_from_a_refusal(talk):
    chat = talk([fail(400, "the input length exceeds the context length"), fail(400, LIMIT + "request has 5000")])
    for window, tokens, room in ((None, None, None), (4096, 5000, 3072)):
        with pytest.raises(Overflow) as caught:
            chat.ask()
        assert (caught.value.window, caught.value.tokens, chat.model.room) == (window, tokens, room)
    assert len(chat.server.requests) == 2


def test_overflow_on_each_wire(serve, talk, wire):
    chat = talk(serve([fail(413)], window=4096), wire)
    with pytest.raises(Overflow):
        chat.ask()
    chat.messages.append(Prompt(CODE * 500))
    with pytest.raises(Overflow):
        chat.ask()
    assert len(chat.server.overflows) == 1


def test_overflow_as_a_stop_reason(talk):
    with pytest.raises(Overflow):
        talk([say("so", ending="model_context_window_exceeded")], "anthropic").ask()


def test_a_cap_that_alone_overflows_is_lowered(talk):
    chat = talk([fail(400, LIMIT + "you requested 8192 output tokens and at least 90 input tokens")], "anthropic")
    assert chat.ask().text == "Finished."
    assert [request.cap for request in chat.server.requests] == [8192, 1024]


@pytest.mark.parametrize("text", [CODE * 750, "x" * 48_000, "word " * 12_000], ids=["code", "one word", "words"])
def test_12000_sent_and_2050_reported(talk, text):
    chat = talk([LS.but(usage={"input": 2050})])
    chat.messages.append(Prompt(text))
    with pytest.raises(Overflow, match="OLLAMA_CONTEXT_LENGTH") as caught:
        chat.ask()
    assert (caught.value.window, chat.model.room) == (2048, 1536)


def test_counts_that_stop_following_the_page(talk):
    chat = talk(lambda request: LS.but(usage={"input": min(request.tokens, 3000)}))
    chat.ask(CODE * 50)
    chat.ask(CODE * 700)
    with pytest.raises(Overflow):
        chat.ask()


def test_ollama_dropping_whole_messages(serve, talk):
    chat = talk(serve([LS, LS, LS.but(usage={"input": 1500})], pose="ollama", window=4096))
    chat.ask(CODE * 100)
    chat.ask("0123456789" * 300)
    with pytest.raises(Overflow):
        chat.ask()


def test_ollama_dropping_the_task_from_the_second_request(serve, talk):
    chat = talk(serve(lambda _: LS.but(usage={"input": 399}), pose="ollama", window=1024))
    chat.ask("0123456789" * 68)
    with pytest.raises(Overflow):
        chat.ask()


@pytest.mark.parametrize("window", [None, 65536])
@pytest.mark.parametrize(
    "count",
    [
        *(lambda _, constant=constant: constant for constant in (1, 10, 100, 1000, 1234, 2000, 4096, 5000)),
        lambda texts: 100 * len(texts),
        lambda texts: 1000 + len(texts),
        lambda texts: len(" ".join(texts).split()),
        lambda texts: len(" ".join(texts)) // 4,
    ],
)
def test_made_up_counts_raise_no_alarm(window, count):
    watch, messages = TruncationWatch(), (Prompt("Fix the bug."),)
    for result in ("ok", CODE * 100, "1\n" * 4000, CODE * 120, "ok", CODE * 120, "ok"):
        texts = [message.text for message in messages]
        assert not watch.lost_text(Page("Be brief.", TOOLS, messages), count(texts), window)
        messages += (Reply("Looking."), Prompt(result))


@pytest.mark.parametrize("count", [0, 1234])
def test_a_constant_count_from_ollama_raises_no_alarm(serve, talk, count):
    chat = talk(serve(lambda _: LS.but(usage={"input": count}), pose="ollama", window=65536))
    assert all(chat.ask(CODE * 120).calls for _ in range(3))


def test_compressible_text_raises_no_alarm(talk):
    chat = talk([LS.but(usage={"input": 2050})])
    chat.messages.append(Prompt(("=" * 79 + "\n") * 1000))
    assert chat.ask().calls

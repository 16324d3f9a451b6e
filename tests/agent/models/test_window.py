import pytest

from loopbox.agent.messages import Prompt
from loopbox.agent.model import Overflow
from tests.support.server import fail, say, use

LS = use("run_command", cmd="ls")
LIMIT = "This model's maximum context length is 4096 tokens. However, "
CODE = "def median(values):\n    return sorted(values)[len(values) // 2]\n"


@pytest.mark.parametrize(
    ("message", "window", "tokens"),
    [
        ("prompt is too long: 5000 tokens > 4096 maximum", 4096, 5000),
        ("input length and `max_tokens` exceed context limit: 4000 + 900 > 4096", 4096, 4000),
        (LIMIT + "your messages resulted in 5000 tokens.", 4096, 5000),
        ("Input tokens exceed the configured limit of 4096 tokens.", 4096, None),
        (LIMIT + "you requested 9 output tokens and your prompt contains at least 4088 input tokens", 4096, 4088),
        (LIMIT + "you requested 5100 tokens (5000 in the messages, 100 in the completion)", 4096, 5000),
        ("request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it", 4096, 5000),
        ("Trying to keep the first 5000 tokens when context the overflows.", None, 5000),
        ("The number of tokens to keep from the initial prompt is greater than the context length", None, None),
        ("Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)", 4096, 5000),
        ("the input length exceeds the context length", None, None),
    ],
)
def test_each_servers_words_for_overflow(talk, message, window, tokens):
    chat = talk([fail(400, message)])
    with pytest.raises(Overflow) as caught:
        chat.ask()
    assert (caught.value.window, caught.value.tokens) == (window, tokens)
    assert chat.model.room == (window and 3072)
    assert len(chat.server.requests) == 1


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
def test_12000_sent_and_2050_reported(talk, wire, text):
    chat = talk([LS.but(usage={"input": 2050})], wire)
    chat.messages.append(Prompt(text))
    with pytest.raises(Overflow, match=r"silent truncation.*OLLAMA_CONTEXT_LENGTH") as caught:
        chat.ask()
    assert (caught.value.window, chat.model.room) == (2048, 1536)


def test_counts_that_stop_following_the_page(talk):
    chat = talk(lambda request: LS.but(usage={"input": min(request.tokens, 3000)}))
    chat.ask(CODE * 50)
    chat.ask(CODE * 700)
    with pytest.raises(Overflow, match="3,000 read"):
        chat.ask()


def test_ollama_dropping_whole_messages(serve, talk):
    chat = talk(serve([LS, LS, LS.but(usage={"input": 1500})], pose="ollama", window=4096))
    chat.ask(CODE * 100)
    chat.ask("0123456789" * 300)
    with pytest.raises(Overflow, match="1,500 read"):
        chat.ask()


def test_ollama_dropping_the_task_from_the_second_request(serve, talk):
    chat = talk(serve(lambda _: LS.but(usage={"input": 399}), pose="ollama", window=1024))
    chat.ask("0123456789" * 68)
    with pytest.raises(Overflow, match="399 read"):
        chat.ask()


@pytest.mark.parametrize("pose", [None, "ollama"])
@pytest.mark.parametrize(
    "count",
    [
        *(lambda _, constant=constant: constant for constant in (0, 1, 10, 100, 1000, 1234, 2000, 4096, 5000)),
        lambda request: 100 * len(request.messages),
        lambda request: 1000 + len(request.messages),
        lambda request: len(request.text.split()),
        lambda request: request.tokens,
    ],
)
def test_made_up_counts_raise_no_alarm(serve, talk, pose, count):
    chat = talk(serve(lambda request: LS.but(usage={"input": count(request)}), pose=pose, window=65536))
    for result in ("ok", CODE * 100, "1\n" * 4000, CODE * 120, "ok", CODE * 120, "ok"):
        assert chat.ask(result).calls


def test_compressible_text_raises_no_alarm(talk):
    chat = talk([LS.but(usage={"input": 2050})])
    chat.messages.append(Prompt(("=" * 79 + "\n") * 1000))
    assert chat.ask().calls

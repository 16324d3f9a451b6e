import pytest

from loopbox.agent.messages import Prompt
from loopbox.agent.model import Overflow
from loopbox.agent.models.discovery import ServerInfo
from loopbox.base.errors import InputError, ModelError
from tests.agent.models.talking import made
from tests.support.server import Turn, fail, stall

CALL = 'Looking.\n<tool_call>\n{"name": "run_command", "arguments": {"cmd": "ls"}}\n</tool_call>'


@pytest.mark.parametrize("pose", ["llama.cpp", "ollama", "vllm", "lmstudio", "anthropic"])
def test_the_served_window_sets_the_room_and_the_cap(serve, talk, pose):
    server = serve(pose=pose, window=4096)
    server.loaded = pose == "lmstudio"
    chat = talk(server, "anthropic" if pose == "anthropic" else "chat")
    assert chat.model.room == 3072
    chat.ask()
    assert server.requests[0].cap == 1024


def test_a_model_loaded_on_demand_tells_its_window_after_the_first_reply(serve, talk):
    chat = talk(serve(pose="lmstudio", window=8000))
    assert chat.model.room is None
    chat.ask()
    assert chat.model.room == 6000


def test_lm_studios_older_listing(serve, talk):
    listing = Turn(body={"data": [{"id": "scripted", "state": "loaded", "loaded_context_length": 4096}]})
    assert talk(serve(pages={"/api/v0/models": listing})).model.server == ServerInfo("LM Studio", 4096)


def test_a_llama_cpp_router_is_asked_about_the_model(serve, talk):
    def props(path):
        return Turn(
            body={"default_generation_settings": {"n_ctx": 2048}} if "=scripted" in path else {"role": "router"}
        )

    assert talk(serve(pages={"/props": props})).model.window == 2048


def test_the_users_figures_are_fitted_to_the_servers(serve, talk):
    chat = talk(serve(pose="vllm", window=4096), context_window=100_000, max_output_tokens=9000)
    assert (chat.model.window, chat.model.cap) == (4096, 2048)
    assert "--max-output-tokens" in chat.remarks[-1].text
    assert talk([], context_window=8000, max_output_tokens=100).model.room == 7900
    assert talk(serve(pose="anthropic", window=10**6), "anthropic").model.cap == 8192


@pytest.mark.parametrize(
    "page",
    [
        fail(404),
        fail(500),
        Turn(body=b"<html>hi</html>", headers={"Content-Type": "text/html"}),
        Turn(body=b"\xff\x00"),
        Turn(body=b"[" * 100_000),
        Turn(body=[1, None]),
        Turn(body={"data": [None, {"id": 3}, {"id": "scripted", "max_model_len": "big", "meta": []}]}),
        Turn(body={"default_generation_settings": {"n_ctx": -1}, "data": 7, "max_tokens": True}),
        Turn(body={"models": 7}),
        Turn(body={"models": [], "data": []}),
    ],
)
def test_any_answer_to_discovery_is_tolerated(serve, talk, page):
    chat = talk(serve(pages={"*": page}), "anthropic")  # It looks up all that the other wires do, and more.
    assert chat.ask().text == "Finished."
    assert chat.model.server == ServerInfo()


def test_a_server_that_ignores_discovery_is_asked_only_once(serve, talk, monkeypatch):
    monkeypatch.setattr("loopbox.agent.models.discovery.LOOK_SECONDS", 0.5)
    chat = talk(serve(pages={"*": stall()}))
    assert chat.ask().text == "Finished."
    assert [path for _, path, _ in chat.server.visits] == ["/v1/models", "/v1/chat/completions"]


def test_a_server_that_is_loading_is_waited_for(serve, talk):
    answers = [fail(503, "Loading model"), Turn(body={"data": [{"id": "m", "max_model_len": 4096}]})]
    chat = talk(serve(pages={"/v1/models": lambda _: answers.pop(0)}), model=None)
    assert (chat.model.name, chat.model.window) == ("m", 4096)


def test_a_server_without_v1(serve, talk):
    pages = {"/ai/models": Turn(body={"data": [{"id": "m"}]}), "/ai/chat/completions": fail(400, "right path")}
    server = serve(pages=pages)
    with pytest.raises(ModelError, match="right path"):
        talk(server, model=None, base_url=server.url + "/ai").ask()


@pytest.mark.parametrize(
    ("model", "listed", "sent"),
    [
        (None, ("only",), "only"),
        ("openai/gpt-oss-20b", ("openai/gpt-oss-20b", "b"), "openai/gpt-oss-20b"),
        ("anthropic/claude", ("anthropic/claude",), "anthropic/claude"),
        ("openai/gpt-oss-20b", ("gpt-oss-20b",), "gpt-oss-20b"),
        ("Qwen/Qwen3-Coder", (), "Qwen/Qwen3-Coder"),
    ],
)
def test_listed_names(serve, talk, model, listed, sent):
    chat = talk(serve(models=listed), model=model)
    chat.ask()
    assert (chat.sent["model"], chat.server.requests[0].wire) == (sent, "chat")


@pytest.mark.parametrize("listed", [("first", "second"), ()])
def test_no_default_among_several_models(serve, talk, listed):
    with pytest.raises(InputError) as caught:
        talk(serve(models=listed), model=None)
    assert caught.value.setting == "model"
    assert all(name in str(caught.value) for name in listed)


@pytest.mark.parametrize("pose", ["llama.cpp", "ollama", "vllm", None])
def test_without_tool_support_calls_go_as_text(serve, talk, pose):
    chat = talk(serve([CALL], pose=pose, window=4096, tools=False))
    reply = chat.ask("a.py")
    assert (reply.text, made(reply)) == ("Looking.", [("run_command", {"cmd": "ls"})])
    chat.ask()
    request = chat.server.requests[-1]
    assert not request.tools
    assert '"name": "write_file"' in request.system
    assert request.texts[1:] == [CALL, "<tool_response>\na.py\n</tool_response>"]
    assert len(chat.remarks) == (2 if pose else 1), "the switch is told once, after the window"


def test_native_does_not_switch(serve, talk):
    with pytest.raises(InputError) as told:
        talk(serve(pose="llama.cpp", window=4096, tools=False), tool_format="native")
    with pytest.raises(ModelError) as refused:
        talk(serve(tools=False), tool_format="native").ask()
    assert (told.value.setting, refused.value.kind) == ("tool_format", "no_tools")


def test_text_can_be_chosen_on_any_wire(talk, wire):
    chat = talk([CALL, CALL.replace("run_command", "bash")], wire, tool_format="text")
    assert [chat.ask().calls[0].tool for _ in range(2)] == ["run_command", "bash"]
    assert "tools" not in chat.sent


@pytest.mark.parametrize(
    ("pose", "remedy"),
    [("llama.cpp", "-c"), ("ollama", "OLLAMA_CONTEXT_LENGTH"), ("vllm", "--max-model-len"), ("lmstudio", "LM Studio")],
)
def test_overflow_names_the_servers_remedy(serve, talk, pose, remedy):
    chat = talk(serve(pose=pose, window=4096))
    chat.messages.append(Prompt("word " * 5000))
    with pytest.raises(Overflow, match=remedy) as caught:
        chat.ask()
    assert caught.value.window == 4096
    assert caught.value.tokens > 4096
    assert len(chat.server.overflows) == 1

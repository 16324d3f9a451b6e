"""Real servers and real models. The tiny one cannot fix anything, so it shows the plumbing and no more."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from loopbox.agent.messages import Prompt
from loopbox.agent.model import Overflow
from tests.agent.models.talking import Talk, made
from tests.live import servers, supplies
from tests.live.servers import NAME, WINDOW
from tests.support.cli import loopbox
from tests.support.repos import make_repo

pytestmark = pytest.mark.slow

SERVERS = ("llama.cpp", "Ollama")
GREEDY = {"temperature": 0}
NUMBERS = "".join(f"{random.Random(line).getrandbits(200)}\n" for line in range(100))
"""The model takes a token for each digit, far more than loopbox estimates, so this really overflows the window."""


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    supplies.fetch()
    with ExitStack() as stack:
        yield {
            "llama.cpp": stack.enter_context(servers.llama_cpp(tmp_path_factory.mktemp("llama"))),
            "Ollama": "http://" + stack.enter_context(servers.tiny_ollama(tmp_path_factory.mktemp("ollama"))),
        }


@pytest.fixture(scope="module")
def runs(urls, image, tmp_path_factory):
    """One run of the command line on each server, both at once."""
    folder = tmp_path_factory.mktemp("runs")
    repo = make_repo(folder / "repo", {"numbers.txt": NUMBERS})
    (folder / "settings.json").write_text(json.dumps({"extra_body": GREEDY}))
    shared = ["--repo", repo, "--config", folder / "settings.json", "--max-turns", 2, "--max-output-tokens", 48]
    env = {"OLLAMA_HOST": urls["Ollama"], "LOOPBOX_HOME": str(folder / "home"), "XDG_CONFIG_HOME": str(folder)}

    def run(flags):
        done = loopbox("run", "Run: cat numbers.txt", *flags, *shared, "--json", env=env)
        assert done.stdout, done.stderr
        receipt = json.loads(done.stdout)
        trace = (folder / "home" / "runs" / receipt["id"] / "trace.jsonl").read_text()
        return done, receipt, [json.loads(line) for line in trace.splitlines()]

    with ThreadPoolExecutor() as pool:
        results = pool.map(run, (["--base-url", urls["llama.cpp"]], ["--model", f"ollama/{NAME}"]))
        return dict(zip(SERVERS, results, strict=True))


@pytest.fixture(params=SERVERS)
def server(request):
    return request.param


def test_the_window_is_discovered(runs, server):
    done, _, _ = runs[server]
    assert f"{server} serves {NAME} with a context window of {WINDOW:,} tokens" in done.stderr


def test_a_call_that_the_model_made_runs_in_a_box(runs, server):
    done, receipt, trace = runs[server]
    assert receipt["steps"], done.stderr
    step = receipt["steps"][0]
    assert (step["tool"], step["args"], step["exit_code"]) == ("run_command", {"cmd": "cat numbers.txt"}, 0)
    assert NUMBERS[:50] in next(event["result"]["text"] for event in trace if event["type"] == "returned")


def test_overflow_is_survived(runs, server):
    done, _, trace = runs[server]
    assert "did not fit" in done.stderr
    kinds = [event["type"] for event in trace]
    assert "replied" in kinds[kinds.index("compacted") :], done.stderr


def test_the_run_ends_for_a_named_reason(runs, server):
    done, receipt, _ = runs[server]
    assert receipt["stopped_because"] in ("max_turns", "answered", "done"), done.stderr
    assert receipt["usage"]["cost_usd"] is None


@pytest.mark.parametrize("prefix", ["anthropic", "openai-responses"])
def test_the_other_wires_make_a_round_trip(urls, server, prefix):
    settings = {"model": f"{prefix}/{NAME}", "base_url": urls[server], "extra_body": GREEDY}
    with closing(Talk(None, **settings, max_output_tokens=48)) as chat:
        chat.messages = [Prompt("Run: cat a.txt")]
        first = chat.ask("hello")
        assert made(first) == [("run_command", {"cmd": "cat a.txt"})]
        second = chat.ask()
        assert not second.usage.estimated
        assert second.usage.input_tokens > first.usage.input_tokens


def test_llama_cpp_names_its_window_when_it_refuses(urls):
    with closing(Talk(None, base_url=urls["llama.cpp"])) as chat:
        chat.messages = [Prompt(NUMBERS)]
        with pytest.raises(Overflow) as caught:
            chat.ask()
    assert caught.value.window == WINDOW


def test_a_template_without_tools_is_noticed(urls, tmp_path):
    with servers.llama_cpp(tmp_path, tools=False) as plain:
        for settings in ({"base_url": plain}, {"model": f"ollama/{NAME}-plain", "base_url": urls["Ollama"]}):
            with closing(Talk(None, **settings)) as chat:
                assert chat.model.in_text


def test_a_small_model_fixes_the_demo(image, tmp_path):
    supplies.fetch(supplies.SMALL, ["ollama"])
    with servers.ollama(tmp_path, {NAME: f"FROM {supplies.weights(supplies.SMALL)}\nPARAMETER num_thread 1\n"}) as host:
        done = loopbox("demo", "--model", f"ollama/{NAME}", "--json", env={"OLLAMA_HOST": host})
    receipt = json.loads(done.stdout)
    assert (receipt["verdict"], receipt["checks"]["proof"]) == ("passed", "fixed_test"), done.stderr

import subprocess
import sys

import pytest

from loopbox.agent.models.endpoint import (
    Endpoint,
    Rates,
    check_endpoint,
    check_price,
    find_route,
    key_values,
    same_server,
    storable_url,
)
from loopbox.base.errors import InputError

KEYS = {"ANTHROPIC_API_KEY": "canary-anthropic", "OPENAI_API_KEY": "canary-openai"}
LOCAL = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("model", "base_url", "expected"),
    [
        (None, None, ("anthropic", "claude-sonnet-5-6", "https://api.anthropic.com/v1", "canary-anthropic")),
        ("Qwen/Qwen3", None, ("anthropic", "Qwen/Qwen3", "https://api.anthropic.com/v1", "canary-anthropic")),
        ("openai/gpt-6-sol", None, ("responses", "gpt-6-sol", "https://api.openai.com/v1", "canary-openai")),
        ("ollama/a/b:8b", None, ("chat", "a/b:8b", "http://127.0.0.1:11434/v1", "")),
        ("ollama/m", LOCAL, ("chat", "m", LOCAL + "/v1", "")),
        ("Qwen/Qwen3", LOCAL + "/v1/", ("chat", "Qwen/Qwen3", LOCAL + "/v1", "")),
        ("openai/m", LOCAL + "/v1/chat/completions", ("chat", "m", LOCAL + "/v1", "")),
        ("openai/m", LOCAL + "/v1beta/openai/", ("chat", "m", LOCAL + "/v1beta/openai", "")),
        ("openai-responses/m", LOCAL, ("responses", "m", LOCAL + "/v1", "")),
        ("anthropic/m", LOCAL + "/v1", ("anthropic", "m", LOCAL + "/v1", "")),
        ("anthropic/m", LOCAL + "/v1/team/anthropic", ("anthropic", "m", LOCAL + "/v1/team/anthropic/v1", "")),
    ],
)
def test_names_and_addresses(env, model, base_url, expected):
    env(**KEYS)
    route = find_route(model, base_url)
    assert (route.wire, route.name, route.api, route.key) == expected
    assert "canary" not in repr(route)


@pytest.mark.parametrize(
    ("host", "root"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":5", "http://127.0.0.1:5"),
        ("box", "http://box:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:5", "http://[::1]:5"),
        ("https://box/ollama/", "https://box/ollama"),
    ],
)
def test_ollama_host(env, host, root):
    env(OLLAMA_HOST=host)
    assert find_route("ollama/m", None).root == root


@pytest.mark.parametrize(
    ("settings", "wrong"),
    [
        ({}, "ANTHROPIC_API_KEY"),
        ({"model": "openai/m"}, "OPENAI_API_KEY"),
        ({"model": "ollama/"}, "model"),
        ({"model": "m", "base_url": "https://api.openai.com"}, "LOOPBOX_API_KEY"),
        *(({"base_url": url}, "base_url") for url in ("localhost:80", "ftp://x", "http://", "http://x:canary")),
        *(({"base_url": url}, "base_url") for url in ("http://[", "http://a b", "http://a..b", "http://x:70000")),
        ({"base_url": "http://me:canary@x"}, "base_url"),
        ({"base_url": LOCAL, "extra_headers": {"X-Key": "canary\nX: y"}}, "extra_headers"),
        ({"base_url": LOCAL, "extra_headers": {"X-Key: canary": ""}}, "extra_headers"),
        ({"base_url": LOCAL, "extra_body": {"messages": []}}, "extra_body"),
        ({"base_url": LOCAL, "extra_body": {"seed": {1}}}, "extra_body"),
        ({"base_url": LOCAL, "prices": Rates(-1, 1)}, "prices"),
    ],
)
def test_what_is_wrong_is_said_before_any_request(settings, wrong):
    with pytest.raises(InputError) as caught:
        check_endpoint(Endpoint(**settings))
    assert caught.value.setting == wrong
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize(
    ("old", "base_url", "new", "same"),
    [
        (None, None, "claude-opus-5-6", True),
        ("claude-haiku-5-5", None, "anthropic/claude-opus-5-6", True),
        ("openai/gpt-5.5", None, "openai-responses/gpt-6-sol", True),
        ("ollama/small", None, "ollama/large", True),
        ("openai/gpt-5.5", None, "claude-opus-5-6", False),
        ("ollama/small", None, "claude-opus-5-6", False),
        (None, None, "openai/gpt-5.5", False),
        (None, LOCAL, "large", True),
        ("Qwen/small", LOCAL, "Qwen/large", True),
        ("small", LOCAL, "openai/large", True),
        ("anthropic/small", LOCAL, "large", True),
        ("anthropic/small", LOCAL, "anthropic/large", True),
        ("small", LOCAL, "anthropic/claude-opus-5-6", False),
        ("ollama/small", LOCAL, "openai/gpt-5.5", False),
    ],
)
def test_which_change_of_model_keeps_the_server(old, base_url, new, same):
    assert same_server(old, base_url, new) == same


@pytest.mark.parametrize("rest", ["", "/v1/", "/ai/@cf/v1", "/v1?api-version=2026-10-01-preview"])
def test_an_address_without_a_key_is_stored_whole(rest):
    assert storable_url(LOCAL + rest) == LOCAL + rest
    check_endpoint(Endpoint(base_url=LOCAL + rest))


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (LOCAL + "/v1?api-key=canary", LOCAL + "/v1?api-key=***"),
        (LOCAL + "?api-version=1&code=canary==&#canary", LOCAL + "?api-version=1&code=***"),
        (LOCAL + "?api-version=1;key=canary", LOCAL + "?api-version=***"),
        (LOCAL + "?canary&canary==", LOCAL + "?***&***"),
        ("https://me:can@ry@box/v1", "***"),
        ("https://me:canary/x@box/v1", "***"),
        ("box:80?key=canary", "***"),
    ],
)
def test_what_may_be_a_key_is_not_stored_and_is_asked_for_again(given, stored):
    assert storable_url(given) == storable_url(stored) == stored
    with pytest.raises(InputError) as caught:
        check_endpoint(Endpoint(base_url=stored))
    assert caught.value.setting == "base_url"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "openai/gpt-5.5"},
        {"model": "gpt-4o", "base_url": LOCAL},
        {"base_url": LOCAL, "prices": Rates(0, 0)},
    ],
)
def test_a_price_is_known_before_any_request(env, settings):
    env(**KEYS)
    assert check_price(Endpoint(**settings)) is None


@pytest.mark.parametrize(
    ("model", "base_url"), [("claude-unheard-of", None), ("ollama/gpt-4o", None), ("qwen3", LOCAL), (None, LOCAL)]
)
def test_a_missing_price_is_refused_before_any_request(env, model, base_url):
    env(**KEYS)
    with pytest.raises(InputError) as caught:
        check_price(Endpoint(model, base_url))
    assert caught.value.setting == "prices"


def test_a_key_as_people_paste_it(env):
    env(ANTHROPIC_API_KEY=" ", ANTHROPIC_AUTH_TOKEN="canary-token\r\n", LOOPBOX_API_KEY="x")
    assert find_route(None, None).key == "canary-token"
    assert key_values() == ("canary-token",)
    env(ANTHROPIC_API_KEY="canary\u200bkey")
    with pytest.raises(InputError) as caught:
        check_endpoint(Endpoint())
    assert caught.value.setting == "ANTHROPIC_API_KEY"


def test_checking_imports_no_heavy_library():
    code = (
        "import sys; from loopbox.agent.models.endpoint import *; check_endpoint(Endpoint('ollama/m'));"
        "assert not {'anthropic', 'httpx2', 'genai_prices', 'tenacity'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-P", "-c", code], check=True)

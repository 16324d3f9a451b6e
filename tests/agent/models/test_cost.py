import socket

import pytest

from loopbox.agent.models.cost import find_pricing
from loopbox.agent.models.endpoint import DEFAULT_MODEL, Rates, find_route
from loopbox.agent.models.wires.base import TokenCounts
from loopbox.base.errors import InputError
from tests.support.server import say

TURN = say("hi", usage={"input": 1000, "cached": 600, "written": 100, "output": 50})


@pytest.mark.parametrize(("prices", "millionths"), [(Rates(2, 10, 0.5, 3), 1700), (Rates(2, 10), 2500)])
def test_the_users_prices(talk, wire, prices, millionths):
    assert talk([TURN], wire, prices=prices, needs_price=True).ask().usage.cost_usd == pytest.approx(millionths / 1e6)


def test_the_table_prices_each_kind_of_token(talk):
    cost = talk([TURN], model="anthropic/claude-haiku-4-5", needs_price=True).ask().usage.cost_usd
    assert cost == pytest.approx((300 * 1 + 600 * 0.1 + 100 * 1.25 + 50 * 5) / 1e6)


@pytest.mark.parametrize("model", [DEFAULT_MODEL, "openai/gpt-5.5", "openai/gpt-4o-mini", "openai/o3"])
def test_vendors_are_priced_without_the_network(monkeypatch, model):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("used the network"))
    pricing = find_pricing(find_route(model, None), None, self_hosted=False)
    assert pricing.cost(TokenCounts(1000, 500, 100, 10)) > pricing.cost(TokenCounts(1000, 900, 0, 10)) > 0


@pytest.mark.parametrize(("pose", "name"), [(None, "gpt-oss-20b"), (None, "claude-unheard-of"), ("vllm", "gpt-4o")])
def test_an_unknown_price_is_null_or_an_error(serve, talk, pose, name):
    server = serve([TURN], pose=pose, window=8000, models=(name,))
    with pytest.raises(InputError) as caught:
        talk(server, needs_price=True)
    assert (caught.value.setting, server.requests) == ("prices", [])
    assert talk(server).ask().usage.cost_usd is None


def test_impossible_cache_figures_give_no_negative_cost(talk):
    usage = talk([say("hi", usage={"input": 10, "cached": 900, "written": 5})], model="gpt-4o").ask().usage
    assert usage.cached_tokens == 10
    assert usage.cost_usd > 0

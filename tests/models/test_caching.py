"""Prompt caches, through whole runs against a server that keeps one as Anthropic does."""

import json

import pytest

from roundtable import Table
from tests.models.test_hosted_protocols import Responses
from tests.support.anthropic_cache import AnthropicCache
from tests.support.openai_server import Body, OpenAIServer, in_turn

LONG_TASK = "Is this right? " + "It goes on and on. " * 600
PRICE = {"input": 4, "output": 0, "cached_input": 0.4, "cache_write": 5}


def panel(server, *seats, model="anthropic:claude-sonnet-5-5", **config):
    models = {name: {"model": model, "base_url": server.url, "price": PRICE, **config} for name in ("main", "other")}
    seats = [{"id": f"s{n}", "instructions": f"Be number {n}.", **seat} for n, seat in enumerate(seats)]
    return Table(model="main", models=models, seats=seats, routing=False, vote=["yes", "no"], max_rounds=1)


def agrees(body):
    return "So it is.\nANSWER: yes"


@pytest.fixture
async def rt(open_rt):
    return await open_rt(models={})


async def test_parallel_seats_write_what_they_share_once_and_are_priced_so(rt):
    with OpenAIServer(provider := AnthropicCache(agrees)) as server:
        run = await rt.run(panel(server, {}, {}, {}), LONG_TASK)
    first, second, third = provider.bills[:3]
    assert first.written == second.read == third.read > 2800
    assert provider.total.written == first.written
    total = provider.total
    assert total.relative_cost < 0.7
    assert run.usage.input_tokens == sum(total)
    assert run.usage.cost_usd == pytest.approx((total.plain * 4 + total.written * 5 + total.read * 0.4) / 1e6)


async def test_the_others_go_on_when_the_first_seat_is_refused(rt):
    provider = AnthropicCache(agrees)
    refusals = iter([Body({"error": {"message": "No."}}, 400)])
    with OpenAIServer(lambda request: next(refusals, None) or provider(request)) as server:
        run = await rt.run(panel(server, {}, {}, {}), LONG_TASK)
    assert (run.status, len(run.result.absent)) == ("succeeded", 1)


async def test_what_no_other_call_will_read_is_not_written(rt):
    with OpenAIServer(provider := AnthropicCache(agrees)) as server:
        await rt.run(panel(server, {}, {"model": "other"}), LONG_TASK)
    assert provider.total.relative_cost == 1


async def test_sources_that_runs_share_are_read_from_the_cache(rt, tmp_path):
    (tmp_path / "rules.md").write_text("\n\n".join(f"Rule {n}. " + "Claims need receipts. " * 45 for n in range(5)))
    with OpenAIServer(provider := AnthropicCache(agrees)) as server:
        for number in range(4):
            await rt.run(
                panel(server, {}), f"Do claims of kind {'abcd'[number]} need receipts?", sources=tmp_path / "rules.md"
            )
    assert [(bool(bill.written), bool(bill.read)) for bill in provider.bills] == [
        (False, False),
        (True, False),
        (False, True),
        (False, True),
    ]


async def test_a_tool_loop_reads_its_earlier_calls(rt, tmp_path):
    def lists_twice(body):
        return ("list_files", {}) if len(body["messages"]) < 5 else agrees(body)

    with OpenAIServer(provider := AnthropicCache(lists_twice)) as server:
        await rt.run(panel(server, {"tools": ["list_files"]}), LONG_TASK, workspace=tmp_path / "work")
    first, second, third = provider.bills
    assert (second.read, third.read) == (sum(first), sum(second))


async def test_a_seat_that_leaves_its_tools_alone_stops_paying_for_writes(rt, tmp_path):
    with OpenAIServer(provider := AnthropicCache(agrees)) as server:
        for number in range(3):
            await rt.run(panel(server, {"tools": ["list_files"]}), f"{number} {LONG_TASK}", workspace=tmp_path / "work")
    assert [bool(bill.written) for bill in provider.bills] == [True, False, False]


async def test_caching_can_be_switched_off(rt):
    with OpenAIServer(AnthropicCache(agrees)) as server:
        await rt.run(panel(server, {}, {}, settings={"cache": False}), LONG_TASK)
    assert "cache_control" not in json.dumps([request.body for request in server.requests])


@pytest.mark.parametrize(("name", "is_marked"), [("gpt-5.6-sol", True), ("gpt-5.4", False)])
async def test_where_openai_charges_for_writes_it_writes_only_what_is_marked(rt, monkeypatch, name, is_marked):
    with OpenAIServer(in_turn(Body(Responses().whole("ANSWER: yes")))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
        await rt.run(panel(server, {}, {}, model=f"openai:{name}", base_url=None), LONG_TASK)
    body = server.requests[0].body
    assert (body.get("prompt_cache_options", {}).get("mode") == "explicit") == is_marked
    assert ("prompt_cache_breakpoint" in json.dumps(body["input"][-1])) == is_marked

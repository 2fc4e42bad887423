import asyncio

import pytest

from roundtable import tool
from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, prompt, table, using
from tests.support.server import ok, refusal


async def answer(caller, pause, **body):
    return await caller.do(f"pauses/{pause['id']}/answer", **body)


def ruling(pause, *choices):
    pairs = zip(pause["calls"], choices, strict=True)
    return [{"call_id": call["call_id"], "decision": choice, "reason": "As I see it."} for call, choice in pairs]


@pytest.fixture
async def asked(serve):
    """A caller whose run asks twice."""
    ada = await (await serve(panel := Panel(manager=[ASK, ASK | {"question": "Where?"}, DISPATCH]))).caller()
    return ada, await ada.run(), panel


@pytest.fixture
def gated(serve):
    """A caller whose run wants to send a and b, and then c."""

    async def start():
        @tool(risk="high")
        def send(to: str) -> str:
            """Send it."""
            sent.append(to)
            return "Sent."

        sent, panel = [], Panel(ann=using([call("send", to="a"), call("send", to="b")], call("send", to="c")))
        server = await serve(panel, equipped("send"), tools=[send])
        ada = await server.caller()
        return server, ada, await ada.run(), sent, panel

    return start


@pytest.mark.databases("sqlite", "postgres")
async def test_one_answer_sent_three_times_goes_on_once(asked):
    ada, run, panel = asked
    (pause,) = run["pauses"]
    sent = await asyncio.gather(*(answer(ada, pause, key="k", text="2026") for _ in range(3)))
    receipt, *others = [ok(response, 202) for response in sent]
    assert others == [receipt, receipt]
    assert [receipt["run"][name] for name in ("status", "version", "pauses")] == ["queued", run["version"] + 1, []]
    assert refusal(await answer(ada, pause, key="k", text="2025")) == (409, "idempotency_conflict")
    (second,) = (await ada.settled(run))["pauses"]
    assert refusal(await answer(ada, pause, text="Paris")) == (409, "pause_not_open")
    assert (await ada.read(f"pauses/{second['id']}"))["status"] == "open"
    assert "said: 2026" in prompt(panel.requests[-1])


async def test_a_refused_answer_leaves_the_question_open(asked):
    ada, run, _ = asked
    (pause,) = run["pauses"]
    assert refusal(await answer(ada, pause, text="x", expected_version=0)) == (409, "version_conflict")
    for body in ({"text": " "}, {}, {"text": "x", "answered_by": "bo"}, {"text": "x", "decisions": []}):
        assert refusal(await answer(ada, pause, **body)) == (422, "invalid_input")
    assert refusal(await answer(ada, pause, text="x" * 100_001)) == (413, "too_large")
    ok(await answer(ada, pause, action="decline", expected_version=run["version"]), 202)


async def test_a_late_answer_is_refused_and_its_run_fails(serve, sql):
    ada = await (await serve(Panel(manager=ASK), table(pause_timeout_seconds=3600))).caller()
    run = await ada.run()
    await asyncio.to_thread(sql, "UPDATE rt_pauses SET expires_at = 1")
    assert refusal(await answer(ada, run["pauses"][0], text="2026")) == (409, "pause_expired")
    assert (await ada.settled(run))["status"] == "failed"


async def test_cancelling_closes_the_question_for_good(asked):
    ada, run, _ = asked
    assert ok(await ada.do(f"runs/{run['id']}/cancel"))["pauses"] == []
    assert refusal(await answer(ada, run["pauses"][0], text="2026")) == (409, "pause_not_open")
    assert refusal(await ada.do(f"runs/{run['id']}/resume")) == (409, "run_not_resumable")
    assert [pause["status"] for pause in (await ada.read("pauses", status="cancelled"))["items"]] == ["cancelled"]


async def test_equal_questions_are_grouped_in_the_inbox(serve):
    ada = await (await serve(Panel(manager=ASK))).caller()
    runs = [await ada.run(task) for task in ("One?", "Two?")]
    (group,) = (await ada.read("inbox"))["items"]
    assert [pause["run_id"] for pause in group["pauses"]] == [run["id"] for run in runs]


async def test_only_approved_calls_run_and_an_answer_fits_only_its_own_pause(gated):
    _, ada, run, sent, panel = await gated()
    (pause,) = run["pauses"]
    assert ([call["arguments"] for call in pause["calls"]], sent) == ([{"to": "a"}, {"to": "b"}], [])
    right = ruling(pause, "approve", "reject")
    for wrong in (right[:1], [right[0], *right], [right[0], right[1] | {"call_id": "x"}]):
        assert refusal(await answer(ada, pause, decisions=wrong)) == (422, "invalid_approval_response")
    assert refusal(await answer(ada, pause, text="yes")) == (422, "invalid_approval_response")
    ok(await answer(ada, pause, decisions=right), 202)
    (second,) = (await ada.settled(run))["pauses"]
    assert (sent, panel.calls) == (["a"], {"ann": 2})
    assert "As I see it." in prompt(panel.requests[-1])
    assert refusal(await answer(ada, pause, decisions=ruling(pause, "reject", "reject"))) == (409, "pause_not_open")
    assert refusal(await answer(ada, second, decisions=right[:1])) == (422, "invalid_approval_response")
    ok(await answer(ada, second, decisions=ruling(second, "approve")), 202)
    assert ((await ada.settled(run))["status"], sent) == ("succeeded", ["a", "c"])


async def test_with_approvals_switched_off_only_rejecting_frees_the_run(gated):
    server, ada, run, sent, _ = await gated()
    await server.stop()
    server.rt._engine.approvals = False
    await server.start()
    (pause,) = run["pauses"]
    assert refusal(await answer(ada, pause, decisions=ruling(pause, "approve", "reject"))) == (
        409,
        "approvals_disabled",
    )
    ok(await answer(ada, pause, decisions=ruling(pause, "reject", "reject")), 202)
    assert ((await ada.settled(run))["status"], sent) == ("succeeded", [])

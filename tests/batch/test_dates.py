"""The date in the prompts is fixed when a run, or a batch, begins."""

import re
from datetime import datetime

import pytest

from roundtable_store import ids
from roundtable_store.writer import Clock
from tests.batch.conftest import solo
from tests.support.panel import ASK, DISPATCH, Panel, prompt, table


@pytest.fixture
def set_day(monkeypatch):
    def set_day(day):
        # Keys never go back, so later tests would otherwise get keys from the future.
        monkeypatch.setattr(ids, "_last_pk", ids._last_pk)
        monkeypatch.setattr(Clock, "now", lambda _: datetime(2031, 5, day, 23, 59).timestamp())

    return set_day


def dates(requests):
    return {date for request in requests for date in re.findall(r"\d{4}-\d\d-\d\d", prompt(request)) or [None]}


async def test_a_run_keeps_its_date_through_a_pause_a_fork_and_a_replay(open_rt, set_day):
    set_day(17)
    rt = await open_rt(panel := Panel(manager=[ASK, DISPATCH]))
    run = await rt.run(table(), "Go")
    set_day(18)
    await rt.answer(run.pauses[0].id, "2025")
    await rt.wait(run.id)
    fork = await rt.wait((await rt.fork(run.id)).id)
    assert (dates(panel.requests), fork.result.warnings) == ({"2031-05-17"}, [])
    assert (await rt.replay(run.id)).matches

    panel.requests.clear()
    await rt.run(None, "And now?", session_id=run.session_id)
    assert dates(panel.requests) == {"2031-05-18"}


async def test_a_batch_asks_the_same_on_a_later_day(open_rt, desk, set_day):
    set_day(17)
    rt = await open_rt(panel := Panel())
    desk.fill("a")
    await desk.run(rt, solo())
    first = prompt(panel.of("ann")[0])
    set_day(18)
    desk.fill("a", "b")
    await desk.run(rt, solo(max_rounds=5), on_change="rerun", fresh=True)
    assert dates(panel.requests) == {"2031-05-17"}
    assert [prompt(request) for request in panel.of("ann")].count(first) == 2

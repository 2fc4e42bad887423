import asyncio

import pytest

from tests.support.panel import DISPATCH, Gate, Panel, events_of, table

DIRECT = {"decision": "direct", "reason": "Plain.", "answer": "Paris."}


async def escalations(rt, run):
    return [event.data for event in await events_of(rt, run.id, "session.escalated")]


@pytest.mark.parametrize(("launch", "source"), [({}, "manager"), ({"force_panel": True}, "caller")])
async def test_going_from_a_direct_answer_to_the_panel_is_recorded_once(open_rt, launch, source):
    rt = await open_rt(Panel(manager=[DIRECT, DIRECT, DISPATCH]))
    first = await rt.run(table(), "The capital?")
    second = await rt.run(None, "Again?", session_id=first.session_id)
    third = await rt.run(None, "Are you sure?", session_id=first.session_id, **launch)
    fourth = await rt.run(None, "And why?", session_id=first.session_id)
    assert [(data["from_run_id"], data["source"]) for data in await escalations(rt, third)] == [(second.id, source)]
    assert [await escalations(rt, run) for run in (first, second, fourth)] == [[], [], []]


async def test_the_direct_answer_is_never_served_as_the_panels(open_rt):
    rt = await open_rt(Panel(manager=[DIRECT, DISPATCH], cy=(gate := Gate())))
    first = await rt.run(table(), "The capital?")
    run = await rt.start(None, "Are you sure?", session_id=first.session_id)

    async def follow():
        return [event async for event in rt.events(run.id, follow=True)]

    following = asyncio.create_task(follow())
    await gate.reached.wait()
    midway = [run, await rt.get(run.id), (await rt.runs(session_id=first.session_id))[0]]
    assert [(view.id, view.result) for view in midway] == [(run.id, None)] * 3
    gate.opened.set()
    events = await following
    assert [event.data["answer"] for event in events if event.type == "run.succeeded"] == ["All in all."]
    assert not any("Paris" in view.model_dump_json() for view in [*events, await rt.get(run.id)])
    assert await rt.get(first.id) == first


async def test_a_code_task_is_never_answered_directly(open_rt, tmp_path):
    rt = await open_rt(panel := Panel(manager=DIRECT))
    (folder := tmp_path / "work").mkdir()
    run = await rt.run(table(), "Fix it", kind="code", workspace=folder)
    assert [event.data for event in await events_of(rt, run.id, "direct.skipped")] == [{"reason": "code_task"}]
    assert panel.calls["ann"] == 1

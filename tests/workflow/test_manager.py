import re

import pytest

from roundtable.testing import Reply
from tests.support.panel import DISPATCH, FINISH, Panel, equipped, events_of, prompt, says, table

EVERYONE = {"manager": 1, "ann": 1, "bob": 1, "cy": 1, "chair": 1}
DIRECT = '{"decision": "direct", "reason": "Plain.", "answer": "Paris."}'


async def routes(rt, run):
    return [tuple(event.data.values()) for event in await events_of(rt, run.id, "intent.routed")]


async def test_a_direct_answer_seats_nobody(open_rt):
    rt = await open_rt(panel := Panel(manager=DIRECT))
    run = await rt.run(table(), "The capital of France?")
    assert (run.result.answer, run.result.stop_reason, run.result.agreement) == ("Paris.", "direct", None)
    assert (panel.calls, await routes(rt, run)) == ({"manager": 1}, [("direct", "Plain.", "manager")])
    assert await rt.get(run.id) == run


@pytest.mark.parametrize(
    ("answer", "verdict"), [(says("$1,200", "3 times 400."), "1200"), (42, "42"), ("3 of 4 is 75", None)]
)
async def test_a_direct_answer_gives_a_votes_verdict_where_it_is_plain(run_with, answer, verdict):
    run = await run_with(Panel(manager={"decision": "direct", "answer": answer}), table(vote="number"))
    assert run.result.verdict == verdict


async def test_a_direct_decision_without_text_seats_the_panel(open_rt):
    rt = await open_rt(panel := Panel(manager={"decision": "direct"}))
    run = await rt.run(table(), "Go")
    assert panel.calls == EVERYONE
    assert [event.data for event in await events_of(rt, run.id, "direct.skipped")] == [{"reason": "no_text"}]


@pytest.mark.parametrize(
    ("fields", "launch", "source"), [({"routing": False}, {}, "table"), ({}, {"force_panel": True}, "caller")]
)
async def test_the_first_decision_can_be_skipped(open_rt, fields, launch, source):
    rt = await open_rt(panel := Panel(manager=DIRECT))
    run = await rt.run(table(**fields), "Go", **launch)
    assert panel.calls == {"ann": 1, "bob": 1, "cy": 1, "chair": 1}
    assert [(route, by) for route, _, by in await routes(rt, run)] == [("dispatch", source)]


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{DIRECT}\n```",
        f"Sure! Here is {{my}} decision [1]: {DIRECT} Hope that helps.",
        f'<think>Maybe {{"decision": "dispatch"}}?</think>\n{DIRECT}',
        f'Not {{"decision": "dispatch"}}, but {DIRECT}',
        "{'Decision': 'DIRECT', 'answer': 'Paris.',}",
        f"[{DIRECT}]",
    ],
)
async def test_untidy_json_is_read_without_another_call(run_with, reply):
    run = await run_with(panel := Panel(manager=reply), table())
    assert (run.result.answer, panel.calls) == ("Paris.", {"manager": 1})


@pytest.mark.parametrize("bad", ["Let me think.", "", '{"decision": "maybe"}', Reply(DIRECT[:-5], cut_off=True)])
async def test_an_unreadable_or_cut_reply_gets_one_repair(run_with, bad):
    run = await run_with(panel := Panel(manager=[bad, DIRECT]), table())
    assert (run.result.answer, run.result.warnings) == ("Paris.", [])
    assert [message.role for message in panel.requests[1].messages] == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize(("repair", "calls"), [(True, 2), (False, 1)])
async def test_if_that_fails_everyone_is_seated_with_a_warning(open_rt, repair, calls):
    rt = await open_rt(panel := Panel(manager="Hmm."))
    run = await rt.run(table(schema_repair_enabled=repair), "Go")
    assert panel.calls == EVERYONE | {"manager": calls}
    assert "could not be read" in run.result.warnings[0]
    assert (await routes(rt, run))[0][2] == "fallback"


async def test_seats_are_matched_leniently_and_strays_are_dropped(run_with):
    named = [{"id": ' "ANN" ', "brief": "Check the sums."}, "Fact Checker", {"id": "ann"}, "zed", "a b"]
    panel = Panel(manager={"decision": "dispatch", "seats": named})
    run = await run_with(panel, table(seats=["ann", "fact_checker", "a-b", "a_b"]))
    assert panel.calls == {"manager": 1, "ann": 1, "fact_checker": 1, "chair": 1}
    assert "Check the sums." in prompt(panel.of("ann")[0])
    assert "Check the sums." not in prompt(panel.of("fact_checker")[0])
    assert [warning.split("'")[1] for warning in run.result.warnings] == ["zed", "a b"]


@pytest.mark.parametrize("reply", [FINISH, {"decision": "dispatch", "seats": ["nobody"]}])
async def test_a_first_decision_that_seats_nobody_seats_everyone(run_with, reply):
    await run_with(panel := Panel(manager=reply), table())
    assert panel.calls == EVERYONE


@pytest.mark.parametrize("reply", [FINISH, DIRECT])
async def test_the_manager_can_end_a_disagreement(run_with, reply):
    run = await run_with(Panel(manager=[DISPATCH, reply], cy=says(2)), table())
    assert (run.round, run.result.stop_reason, run.result.answer) == (1, "finished", "All in all.")


async def test_a_manager_that_fails_fails_the_run_before_any_seat_is_paid_for(open_rt):
    rt = await open_rt(panel := Panel(manager=[RuntimeError("down"), DISPATCH]))
    run = await rt.run(table(), "Go")
    assert (run.status, panel.calls) == ("failed", {"manager": 1})
    assert (await rt.resume(run.id)).status == "succeeded"


async def test_a_direct_answer_keeps_an_answer_line_that_is_its_content(run_with):
    riddle = "What has keys but no locks?\n\nAnswer: A piano."
    assert (await run_with(Panel(manager={"decision": "direct", "answer": riddle}), table())).result.answer == riddle


async def test_between_rounds_the_manager_reads_only_how_each_draft_ends(run_with):
    def draft(position):
        return says(position, f"It begins so. {'It goes on. ' * 300}So {position} is safer.")

    panel = Panel(manager=[DISPATCH, FINISH], ann=draft("staying"), bob=draft("moving"), cy="No end in sight " * 300)
    await run_with(panel, table())
    asked = prompt(panel.of("manager")[1])
    assert "It goes on. So moving is safer.\nPosition: moving" in asked
    assert "No end in sight\n</draft>" in asked
    assert "It begins so." not in asked
    assert "It begins so." in prompt(panel.of("chair")[0])


async def test_the_manager_is_told_of_the_tools_that_seats_have_in_this_run(open_rt, tmp_path, monkeypatch):
    monkeypatch.delenv("ROUNDTABLE_SEARXNG_URL", raising=False)
    rt = await open_rt(panel := Panel())
    lacking = equipped("fetch_url", "web_search", "read_file", seats=("ann", "bob"), routing=True)
    run = await rt.run(lacking, "Go")
    await rt.run(table(), "Go", workspace=tmp_path / "work")
    without, with_workspace = map(prompt, panel.of("manager"))
    assert "Tools of ann, bob: fetch_url\n" in without
    assert not re.search("web_search|read_file", without)
    assert "Tools of ann, bob, cy: list_files, read_file\n" in with_workspace
    assert (await rt.replay(run.id)).matches

import pytest

from roundtable import Table, tool
from tests.support.panel import Panel, call, decisions, equipped, events_of, prompt, refused, says, table, using

ASKS = {"decision": "clarification", "question": "Which year?", "assumption": "This year."}


def inner(**fields):
    return table(seats=["x", "y", "z"], model=None, manager={"id": "lead"}, chair={"id": "scribe"}, **fields)


def outer(seated, **fields):
    return Table(model="main", routing=False, seats=[{"id": "ann"}, {"id": "team", "table": seated}], **fields)


def panel(**scripts):
    return Panel(
        **{"lead": {"decision": "dispatch"}, "scribe": says(1, "The team's view.") + "\nDISSENT: none"} | scripts
    )


async def test_a_table_speaks_as_one_seat_and_its_usage_adds_up(open_rt):
    rt = await open_rt(model := panel(z=says(2), scribe=says(1, "The team's view.")))
    run = await rt.run(outer(inner(vote="number", max_rounds=1)), "How many?")
    assert [(p.seat, p.position) for p in run.result.positions] == [("ann", "1"), ("team", "1")]
    assert "How many?" in prompt(model.of("x")[0])
    assert "The team's view." in prompt(model.of("chair")[0])
    assert run.result.warnings == ["At the table team: z dissented: 2"]
    assert run.usage.model_calls == len(model.requests) == 7

    events = await events_of(rt, run.id)
    assert {event.agent_id for event in events if event.scope == ["team"]} == {"lead", "x", "y", "z", "scribe", None}
    assert [event.scope for event in events if event.type in ("round.started", "run.succeeded")] == [[], ["team"], []]
    assert sum(e.data["usage"]["input_tokens"] for e in events if e.type == "turn.completed") == run.usage.input_tokens


async def test_inner_pauses_surface_on_the_outer_run_under_the_stricter_policy(open_rt):
    log = []
    note = tool(risk="write", name="note")(lambda: log.append("noted"))
    model = panel(lead=[ASKS, {"decision": "dispatch"}], x=using(call("note")))
    team = equipped("note", seats=["x"], routing=True, manager={"id": "lead"}, write_policy="allow")
    run = await (await open_rt(model, tools=[note])).run(outer(team, write_policy="confirm_all"), "Go")
    assert [(p.kind, p.agent_id, p.scope) for p in run.pauses] == [("clarification", "lead", ["team"])]

    rt = await open_rt(model, tools=[note])
    await rt.answer(run.pauses[0].id, "In 2031")
    run = await rt.wait(run.id)
    assert [(p.kind, p.agent_id, p.scope) for p in run.pauses] == [("approval", "x", ["team"])]
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    run = await rt.wait(run.id)
    assert (run.status, log, model.calls) == ("succeeded", ["noted"], {"ann": 1, "lead": 2, "x": 2, "chair": 1})
    assert all("In 2031" in prompt(model.of(agent)[0]) for agent in ("x", "chair"))
    routed = [event.data["route"] for event in await events_of(rt, run.id, "intent.routed") if event.scope]
    assert routed == ["clarification", "dispatch"]


async def test_an_outer_table_that_never_asks_binds_the_inner_one(run_with):
    run = await run_with(panel(lead=ASKS), outer(inner(), clarify=False))
    assert run.result.assumptions == ["This year."]


async def test_a_table_that_fails_is_absent_and_a_resume_keeps_its_work(open_rt):
    down = RuntimeError("down")
    rt = await open_rt(model := panel(ann=down, scribe=[down, says(1)]))
    run = await rt.run(outer(inner()), "Go")
    assert (run.status, "[ann, team]" in run.error.message) == ("failed", True)
    assert [absence.seat for absence in (await rt.resume(run.id)).result.absent] == ["ann"]
    assert (model.calls["x"], model.calls["scribe"]) == (1, 2)


async def test_files_seat_each_other_from_their_own_folders_and_are_pinned(open_rt, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.toml").write_text('model = "main"\n[[seats]]\nid = "b"\ntable = "sub/b.toml"')
    (tmp_path / "sub/b.toml").write_text('[[seats]]\nid = "c"\ntable = "solver"')
    run = await (await open_rt()).start(tmp_path / "a.toml", "Go")
    (tmp_path / "sub/b.toml").unlink()
    rt = await open_rt(Panel())
    assert (await rt.wait(run.id)).status == "succeeded"
    assert ["b", "c"] in [event.scope for event in await events_of(rt, run.id) if event.agent_id == "checker"]


@pytest.mark.parametrize("back_to", ["a.toml", "./b.toml"])
def test_a_cycle_is_an_invalid_table(tmp_path, back_to):
    (tmp_path / "a.toml").write_text('[[seats]]\nid = "b"\ntable = "b.toml"')
    (tmp_path / "b.toml").write_text(f'[[seats]]\nid = "a"\ntable = "{back_to}"')
    with refused("invalid_table", "cycle: a.toml -> b.toml"):
        Table.load(tmp_path / "a.toml")


async def test_an_inner_seat_recalls_its_changes_in_later_outer_rounds(open_rt):
    log = []
    send = tool(risk="write", name="send")(lambda: log.append("sent"))
    careful = lambda request: says(1) if "send {}: ok" in prompt(request) else using(call("send"))(request)  # noqa: E731
    rt = await open_rt(panel(x=careful), tools=[send])
    run = await rt.run(outer(equipped("send", seats=["x"]), mode="debate"), "Go")
    assert (run.round, log) == (3, ["sent"])


async def test_quotes_that_only_inner_seats_gave_reach_the_result(run_with):
    run = await run_with(panel(x=says(1, '[a.txt: "made up"]')), outer(inner()))
    assert [(cited.quote, cited.verified) for cited in run.result.citations] == [("made up", False)]

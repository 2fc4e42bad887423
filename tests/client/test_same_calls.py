"""Each of these runs on a `Roundtable`, and on a `RemoteRoundtable` of a real server."""

import csv
import inspect
from pathlib import Path

import pytest

from roundtable import Roundtable, RoundtableError, tool
from roundtable.client import RemoteRoundtable
from roundtable.domain import errors
from roundtable.models import ModelError
from tests.client.reading import SOLO, Pen, numbers, texts, up_to
from tests.support.mcp_server import HttpServer
from tests.support.panel import (
    ASK,
    DISPATCH,
    Gate,
    Panel,
    call,
    decisions,
    equipped,
    events_of,
    prompt,
    refused,
    says,
    table,
    using,
)

PANEL = table(name="panel")


@pytest.fixture(params=["local", "remote"])
def either(request, open_rt, connect):
    """Gives a Roundtable, and what it takes for the table."""

    async def start(model, table=PANEL, **options):
        if request.param == "local":
            return await open_rt(model, **options), table
        return await connect(model, table, role="admin", **options), table.name

    return start


async def failure(awaitable):
    with pytest.raises(RoundtableError) as caught:
        await awaitable
    return type(caught.value), caught.value.code


def test_every_call_has_the_same_parameters():
    def parameters(kind, name):
        return [(p.name, p.kind, p.default) for p in inspect.signature(getattr(kind, name)).parameters.values()]

    calls = {name for name in vars(Roundtable) if not name.startswith("_")}
    differing = {name for name in calls if parameters(Roundtable, name) != parameters(RemoteRoundtable, name)}
    assert differing == {"import_run", "prune", "recover", "work"}


async def test_a_launch_runs_once_for_a_request_id_and_can_be_followed_up(either):
    rt, panel = await either(model := Panel())
    run = await rt.run(panel, "Wie viele? 🎉", request_id="ü 1", metadata={"team": "a"}, max_total_tokens=90_000)
    assert (run.status, run.task, run.result.answer) == ("succeeded", "Wie viele? 🎉", "All in all.")
    assert (run.request_id, run.user_id, run.metadata) == ("ü 1", "local", {"team": "a"})
    calls = len(model.requests)
    assert await rt.run(panel, run.task, request_id="ü 1") == await rt.get(run.id[:-2]) == run
    assert len(model.requests) == calls
    assert await failure(rt.start(panel, "Other", request_id="ü 1")) == (errors.ConflictError, "idempotency_conflict")
    assert (await rt.run(None, "And now?", session_id=run.session_id)).table == "panel"


async def test_a_question_takes_one_answer(either):
    rt, panel = await either(model := Panel(manager=[ASK, DISPATCH]))
    run = await rt.run(panel, "Sales?")
    (pause,) = run.pauses
    assert [await rt.pause(pause.id)] == await rt.pauses() == (await rt.inbox())[0].pauses == [pause]
    assert await rt.resume(run.id) == run
    with refused("pause_pending"):
        await rt.start(panel, "Next", session_id=run.session_id)
    with refused("version_conflict"):
        await rt.answer(pause.id, "2025", expected_version=0)
    with refused("invalid_input", "empty"):
        await rt.answer(pause.id, " ")
    receipt = await rt.answer(pause.id, "2031", idempotency_key="ключ\n", expected_version=run.version)
    assert await rt.answer(pause.id, "2031", idempotency_key="ключ\n") == receipt
    with refused("idempotency_conflict"):
        await rt.answer(pause.id, "2032", idempotency_key="ключ\n")
    with refused("pause_not_open"):
        await rt.answer(pause.id, "2031")
    assert (await rt.wait(run.id)).status == "succeeded"
    assert "said: 2031" in prompt(model.of("ann")[0])
    assert (await rt.pauses(), [p.answer for p in await rt.pauses(status=None, run_id=run.id)]) == ([], ["2031"])

    fork = await rt.wait((await rt.fork(run.id, pause_id=pause.id, answer="1999", request_id="再")).id)
    assert (fork.forked_from, fork.status, "1999" in prompt(model.of("ann")[-1])) == (run.id, "succeeded", True)
    assert fork.request_id == "再"
    assert await rt.fork(run.id, pause_id=pause.id, answer="1999", request_id="再") == fork
    with refused("idempotency_conflict"):
        await rt.fork(run.id, pause_id=pause.id, answer="2000", request_id="再")


async def test_a_tool_runs_only_if_it_is_approved(either):
    log = []
    note = tool(risk="high", name="note")(lambda text: log.append(text))
    model = Panel(ann=using([call("note", text="a"), call("note", text="b")]))
    rt, gated = await either(model, equipped("note"), tools=[note])
    (pause,) = (await rt.run(gated, "Go")).pauses
    for bad in (None, "approve", [], decisions(pause, "approve", "approve")[:1]):
        assert await failure(rt.decide(pause.id, bad)) == (errors.InvalidInputError, "invalid_approval_response")
    await rt.decide(pause.id, decisions(pause, "reject", "approve"))
    assert ((await rt.wait(pause.run_id)).status, log) == ("succeeded", ["b"])


async def test_a_run_at_work_takes_a_note_and_can_be_cancelled(either):
    rt, solo = await either(Panel(ann=(gate := Gate())), SOLO)
    run = await rt.start(solo, "Go")
    assert (await rt.wait(run.id, timeout=0.01)).status in ("queued", "running")
    await gate.reached.wait()
    assert ((await rt.interject(run.id, "Be brief.")).status, (await rt.queue()).in_flight) == ("running", 1)
    with refused("session_busy"):
        await rt.start(solo, "Next", session_id=run.session_id)
    assert await rt.cancel(run.id) == await rt.wait(run.id) == await rt.cancel(run.id)
    await gate.abandoned.wait()
    assert await failure(rt.resume(run.id)) == (errors.ConflictError, "run_not_resumable")
    assert [event.data["text"] for event in await events_of(rt, run.id, "run.interjected")] == ["Be brief."]


async def test_a_failed_run_is_returned_and_resumed_replayed_reported_and_exported(either):
    rt, solo = await either(Panel(ann=[ModelError("No."), says(7, "Seven it is.")]), SOLO)
    assert (run := await rt.run(solo, "Go")).status == "failed"
    assert (await rt.resume(run.id)).result.verdict == "7"
    assert (await rt.replay(run.id)).matches
    assert "Seven it is." in await rt.report(run.id, format="markdown")
    assert "Seven it is." in str(await rt.export_run(run.id))


async def test_bad_calls_raise_the_same_errors(either, tmp_path):
    rt, panel = await either(Panel())
    missing, invalid = (errors.NotFoundError, "not_found"), (errors.InvalidInputError, "invalid_input")
    run = await rt.run(panel, "Go")
    for odd in ("nope", "..", f"{run.id}/export", f"{run.id}?x", f"{run.id}#", "%2e%2e", "a b\n\x00\ud800", "stream"):
        for act in (rt.get, rt.wait, rt.cancel, rt.resume, rt.pause, rt.answer, rt.report, rt.revoke_key):
            assert await failure(act(odd)) == missing, (act, odd)
    for bad in (
        rt.get(""),
        rt.get(None),
        rt.start(panel, " "),
        rt.start(panel, 5),
        rt.start(panel, "Go", colour="red"),
        rt.start(panel, "Go", metadata={"a": object()}),
        rt.start(panel, "Go", kind="poem"),
        rt.start(panel, "Go", max_cost_usd=-1),
        rt.start(panel, "Go", max_cost_usd=float("nan")),
        rt.start(panel, "Go", user_id=""),
        rt.start(panel, "Go", sources=tmp_path / "none"),
        rt.runs(status="done"),
        rt.runs(limit=0),
        rt.runs(metadata=[1]),
        rt.pauses(who="me"),
        rt.wait(run.id, "soon"),
        rt.report(run.id, format="pdf"),
        rt.fork(run.id, round=99),
        anext(rt.events(run.id, after=-1)),
    ):
        assert await failure(bad) == invalid, bad
    assert await failure(rt.start("nope", "Go")) == (errors.InvalidTableError, "invalid_table")
    assert await failure(rt.start(panel, "x" * 1_000_001)) == (errors.TooLargeError, "too_large")
    assert await rt.runs() == [run]
    await rt.close()
    assert await failure(rt.get(run.id)) == (RoundtableError, "closed")


async def test_lists_page_and_filter(either, monkeypatch):
    monkeypatch.setattr("roundtable.domain.limits.HTTP_PAGE", 2)
    rt, panel = await either(Panel(manager=ASK))
    users = ["ada", "zoë 🎉/%41", "ada", "ada", "bob"]
    runs = [await rt.run(panel, f"Task {n}", user_id=user, metadata={"n": n % 2}) for n, user in enumerate(users)]
    await rt.cancel(runs[0].id)

    async def listed(**filters):
        return [int(run.task[-1]) for run in await rt.runs(**filters)]

    assert [run.user_id for run in runs] == users
    assert (await listed(), await listed(limit=3), await listed(after=runs[2].id)) == (
        [4, 3, 2, 1, 0],
        [4, 3, 2],
        [1, 0],
    )
    assert (await listed(user_id=users[1]), await listed(metadata={"n": 1})) == ([1], [3, 1])
    assert (await listed(status="cancelled"), await listed(status=("failed", "cancelled"))) == ([0], [0])
    assert (await listed(session_id=runs[3].session_id), await listed(search="Task 4")) == ([3], [4])
    assert (await listed(tenant_id="other"), await listed(status=[]), await listed(batch="none")) == ([], [], [])
    assert await rt.pauses(limit=3) == [run.pauses[0] for run in runs[1:4]]
    assert [len(group.pauses) for group in await rt.inbox()] == [2, 1, 1]


async def test_following_shows_live_text_and_stops_where_the_run_does(either):
    rt, asking = await either(Panel(manager=[ASK, DISPATCH], ann=(pen := Pen())), table(["ann"], vote="number"))
    run = await rt.start(asking, "Go")
    asked = [event async for event in rt.events(run.id, follow=True)]
    assert (asked[-1].type, asked) == ("run.waiting", await events_of(rt, run.id))
    await rt.answer(asked[-1].data["pause_ids"][0], action="decline")
    events = rt.events(run.id, after=asked[-1].seq, follow=True)
    pen.write("Café 🎉 is open.")
    seen = await up_to(events, "turn.delta")
    pen.finish(" Go in.")
    seen += [event async for event in events]
    assert (texts(seen), seen[-1].type) == (["Café 🎉 is open. Go in."], "run.succeeded")
    assert numbers(asked + seen) == numbers(await events_of(rt, run.id))
    assert [event async for event in rt.events(run.id, after=999, follow=True)] == []


async def test_files_and_folders_are_sources(either, tmp_path):
    (folder := tmp_path / "docs" / "q 1").mkdir(parents=True)
    (folder / "bilan é.txt").write_text("Sales rose by 12 percent.")
    (folder / ".hidden").write_text("Secret.")
    (folder / "empty.txt").touch()
    (tmp_path / "outside.txt").write_text("Secret.")
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    (tmp_path / "note.md").write_text("Costs fell a little.")
    cites = '[q 1/bilan é.txt: "rose by 12 percent"] [note.md: "Costs fell a little"]'
    rt, solo = await either(model := Panel(ann=says(1, cites)), SOLO)
    run = await rt.run(solo, "Go", sources=[tmp_path / "docs", str(tmp_path / "note.md")], request_id="r")
    assert [(c.source, c.verified) for c in run.result.citations] == [("q 1/bilan é.txt", True), ("note.md", True)]
    assert run.result.warnings == [
        "The source 'q 1/empty.txt' was left out: it is empty.",
        "The source 'q 1/link.txt' was left out: it is a link that leaves the folder; name it as a source of its own.",
    ]
    assert "Secret" not in prompt(model.of("ann")[0])
    assert await rt.run(solo, "Go", sources=[tmp_path / "docs", str(tmp_path / "note.md")], request_id="r") == run


async def test_keys_are_made_listed_and_revoked(either):
    rt, _ = await either(Panel())
    new = await rt.create_key("bot", role="service", grants=["users:act"], name="chat")
    assert [(key.id, key.grants) for key in await rt.keys() if key.name == "chat"] == [(new.id, ["users:act"])]
    assert ((await rt.revoke_key(new.id)).revoked_at is None, await rt.keys(tenant_id="other")) == (False, [])
    with refused("invalid_input"):
        await rt.create_key("bot", role="king")


async def test_the_mcp_prompts_of_a_table_are_listed_and_rendered(either, tmp_path):
    with HttpServer(tmp_path) as server:
        rt, served = await either(Panel(), table(name="my table?", mcp={"s": server.config()}))
        (offered,) = await rt.prompts(served)
        assert (offered.server, offered.name, [a.name for a in offered.arguments]) == ("s", "review", ["topic", "tone"])
        assert await rt.render_prompt(served, "s.review", {"topic": "tea"}) == "Review tea in a plain tone."
        assert (await failure(rt.render_prompt(served, "review")))[1] == "invalid_input"
        await rt.close()


async def test_a_batch_writes_its_results_and_goes_on_without_paying_twice(either, tmp_path):
    rt, solo = await either(model := Panel(), SOLO)
    out, progress = tmp_path / "sums.csv", []
    Path(sheet := tmp_path / "in.csv").write_text("task,right\nOne?,1\nTwo?,2\nThree?,1\n")
    assert ((await rt.batch(sheet, solo, out=out, dry_run=True)).to_do, out.exists()) == (3, False)
    assert (await rt.batch(sheet, solo, out=out, limit=1, max_total_tokens=90_000)).succeeded == 1
    summary = await rt.batch(sheet, solo, out=out, max_total_tokens=float("inf"), on_progress=progress.append)
    assert (summary.name, summary.out, summary.succeeded, progress[-1].succeeded) == ("sums", str(out), 3, 3)
    rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
    assert ([row["rt_verdict"] for row in rows], len(model.requests)) == (["1"] * 3, 3)
    assert {run.id for run in await rt.runs(batch="sums")} == {row["rt_run_id"] for row in rows}
    assert [(b.name, b.runs, b.max_total_tokens) for b in await rt.batches()] == [("sums", {"succeeded": 3}, None)]
    assert "Two?" in await rt.report(out, expected_column="right")
    assert (await rt.batch(["A?", {"task": "B?"}], solo, out=tmp_path / "list.jsonl")).succeeded == 2
    for bad in ({"out": sheet}, {"out": tmp_path / "x.pdf"}, {"out": out, "task_column": "nope"}):
        with refused("invalid_input"):
            await rt.batch(sheet, solo, **bad)

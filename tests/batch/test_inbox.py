import time
from types import SimpleNamespace

import pytest

from roundtable.batch import output
from tests.batch.conftest import clerk
from tests.support.panel import ASK, prompt


async def test_waiting_rows_hold_up_no_other_and_equal_questions_are_one_group(rt, open_rt, desk):
    desk.fill("vague 1", "clear", "vague 2", "vague 3")
    summary = await desk.run(rt, concurrency=1)
    assert (summary.waiting, summary.succeeded) == (3, 1)
    assert desk.column("rt_question")[0] == 'Which year? Options: 2025; 2026. Reply "assume" for: This year.'
    for question in (" which  YEAR", "Which city?"):
        await (await open_rt(clerk(manager=ASK | {"question": question}))).run("default", "Go", model="main")
    assert [(group.question, len(group.pauses)) for group in await rt.inbox()] == [
        ("Which year?", 4),
        ("Which city?", 1),
    ]

    for pause in (await rt.inbox(batch="results"))[0].pauses:
        await rt.answer(pause.id, "2031")
    assert (await desk.run(rt)).succeeded == 4


async def test_replies_typed_into_the_output_are_used(rt, desk, model):
    desk.fill("vague 1", "vague 2", "vague 3", "clear")
    await desk.run(rt)
    desk.type_in("rt_reply", "In 2031", "Assume", "", "Nobody asked")
    summary = await desk.run(rt)
    assert desk.column("rt_status") == ["succeeded", "succeeded", "waiting_input", "succeeded"]
    assert (desk.column("rt_reply"), desk.column("rt_assumptions")[1]) == (
        ["", "", "", "(not used) Nobody asked"],
        "This year.",
    )
    assert any("In 2031" in prompt(request) for request in model.of("ann"))
    assert "row 5 was not used" in summary.warnings[0]


async def test_a_reply_never_fills_a_later_question(open_rt, desk):
    rt = await open_rt(clerk(manager=[ASK, ASK | {"question": "Which city?"}]))
    desk.fill("a")
    await desk.run(rt)
    desk.type_in("rt_reply", "2031")
    await rt.wait((await rt.answer((await rt.pauses())[0].id, "2025")).run.id)
    for _ in range(2):
        await desk.run(rt)
        assert [pause.question for pause in await rt.pauses()] == ["Which city?"]
    assert desk.column("rt_reply") == ["(not used) 2031"]


async def test_the_users_columns_follow_their_rows_or_else_are_backed_up(rt, desk, tmp_path):
    desk.fill("a", "b", "c")
    await desk.run(rt, limit=2)
    desk.type_in("My check", "fine", "=B2", "later")
    desk.fill("c", "new", "b", "a")
    assert (await desk.run(rt)).warnings == []
    assert desk.column("My check") == ["later", "", "=B2", "fine"]

    desk.fill("c")
    assert "2 rows" in (await desk.run(rt)).warnings[0]
    (backup,) = tmp_path.glob("*.backup.csv")
    assert "fine" in backup.read_text()


async def test_a_backup_never_replaces_one_from_the_same_second(rt, desk, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "time", SimpleNamespace(strftime=lambda form: time.strftime(form, time.gmtime(0))))
    desk.fill("a")
    await desk.run(rt)
    for correction in ("First thought", "Second thought"):
        desk.type_in("rt_answer", correction)
        await desk.run(rt)
    assert ["First thought" in path.read_text() for path in sorted(tmp_path.glob("*.backup*"))] == [True, False]


async def test_what_is_typed_while_the_batch_runs_is_kept(open_rt, rt, desk):
    desk.fill("vague", "b")
    await desk.run(rt, limit=1)

    def type_meanwhile(request):
        desk.type_in("Mine", "kept", "too")
        desk.type_in("rt_reply", "2031", "")
        return "Done.\nANSWER: 1"

    await desk.run(await open_rt(clerk(ann=type_meanwhile)))
    assert (desk.column("Mine"), desk.column("rt_reply")) == (["kept", "too"], ["2031", ""])
    assert (await desk.run(rt)).succeeded == 2


async def test_what_is_typed_for_one_file_never_goes_to_the_same_question_about_another(rt, desk, tmp_path):
    for name in "ac":
        (tmp_path / f"{name}.txt").write_text(name)
    desk.fill(["vague", "a.txt"], header=["task", "file"])
    await desk.run(rt, source_column="file")
    desk.type_in("rt_reply", "For a")
    desk.fill(["vague", "c.txt"], header=["task", "file"])
    summary = await desk.run(rt, source_column="file")
    assert (desk.column("rt_reply"), len(list(tmp_path.glob("*.backup.csv")))) == ([""], 1)
    assert "No row needs 1 run" in summary.warnings[0]

    (tmp_path / "c.txt").write_text("edited")
    await desk.run(rt, source_column="file")
    assert sorted(run.status for run in await rt.runs()) == ["cancelled", "waiting_input", "waiting_input"]


async def test_rows_with_one_task_take_their_notes_and_runs_along_when_sorted(rt, desk):
    desk.fill([1, "same"], [2, "same"], header=["id", "task"])
    await desk.run(rt)
    desk.type_in("Note", "for 1", "for 2")
    runs = desk.column("rt_run_id")
    desk.fill([2, "same"], [1, "same"], header=["id", "task"])
    for _ in range(2):
        assert (await desk.run(rt)).warnings == []
        assert (desk.column("Note"), desk.column("rt_run_id")) == (["for 2", "for 1"], runs[::-1])


@pytest.mark.parametrize("column", ["comment", "rt_answer"])
async def test_an_edit_that_a_rewrite_would_drop_is_backed_up(rt, desk, tmp_path, column):
    desk.fill(["=a", "From the input"], header=["task", "comment"])
    await desk.run(rt)
    assert (await desk.run(rt)).warnings == []
    desk.type_in(column, "My own words")
    await desk.run(rt)
    assert "My own words" in next(tmp_path.glob("*.backup.csv")).read_text()

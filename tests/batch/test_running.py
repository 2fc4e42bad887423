import asyncio
import json
import threading

import openpyxl
import pytest

from roundtable.batch import runner
from roundtable.batch.cells import COLUMNS, LAST_COLUMNS
from roundtable.models import ModelError
from tests.batch.conftest import clerk, solo, task_of
from tests.support.panel import Gate, prompt, refused, says, table, until
from tests.support.provider import Provider
from tests.support.workers import working


def asked(model):
    return sorted(task_of(request) for request in model.of("ann"))


async def test_the_output_is_the_input_with_our_columns(rt, desk):
    desk.fill(["007", "=1+1"], ["", ""], ["008", "two\nlines"], ["009", " "], header=["id", " Question"])
    summary = await desk.run(rt)
    first, second, blank = desk.rows()
    assert list(first) == ["id", " Question", *COLUMNS, *LAST_COLUMNS]
    assert (first["id"], first[" Question"], first["rt_answer"], first["rt_verdict"]) == ("007", "=1+1", "'=1+1", "4")
    assert (second["rt_status"], second["rt_answer"], second["rt_cost_usd"]) == ("succeeded", "two\nlines", "0.2")
    assert (blank["rt_status"], blank["rt_error"]) == ("failed", "invalid_input: The task is empty.")
    assert (summary.name, summary.succeeded, summary.failed, summary.usage.cost_usd) == ("results", 2, 1, 0.4)
    assert {run.id for run in await rt.runs(batch="results")} == {first["rt_run_id"], second["rt_run_id"]}


async def test_a_provider_is_loaded_off_the_event_loop(rt, tmp_path, monkeypatch):
    provider = Provider(monkeypatch)
    summary = await rt.batch([{"task": "Go"}], table(), out=tmp_path / "out.csv", model="slow:import")
    assert (summary.succeeded, [thread is threading.current_thread() for thread in provider.threads]) == (1, [False])


async def test_a_template_a_list_and_data_columns(open_rt, tmp_path):
    rt = await open_rt(model := clerk(chair={"size": 3, "city": ["x"]}))
    schema = {"type": "object", "properties": {"size": {}, "city": {}}}
    rows, out = [{"city": "Oslo {year}", "year": 2031}], tmp_path / "out.jsonl"
    await rt.batch(rows, solo(output_schema=schema), out=out, task_template="Size of {city} in {{ Year }}?")
    row = json.loads(out.read_text())
    assert asked(model) == ["Size of Oslo {year} in 2031?"]
    assert (row["city"], row["year"], row["size"], row["rt_data_city"]) == ("Oslo {year}", 2031, 3, ["x"])


async def test_an_earlier_output_serves_as_the_input_without_its_results(rt, desk, tmp_path):
    desk.fill("a", "b")
    await desk.run(rt)
    desk.file, desk.out = desk.out, tmp_path / "second.csv"
    await desk.run(rt, limit=1)
    assert [(row["rt_status"], row["rt_answer"]) for row in desk.rows()] == [("succeeded", "a"), ("pending", "")]
    assert (await desk.run(rt)).succeeded == 2


async def test_a_data_column_never_takes_the_name_of_an_input_column(open_rt, tmp_path):
    rt, out = await open_rt(clerk(chair={"size": 3})), tmp_path / "out.jsonl"
    table = solo(output_schema={"type": "object", "properties": {"size": {}}})
    await rt.batch([{"task": "a", "size": 1, "rt_data_size": 2}], table, out=out)
    row = json.loads(out.read_text())
    assert (row["size"], row["rt_data_size"], row["rt_data_rt_data_size"]) == (1, 2, 3)


async def test_only_new_work_is_done_and_equal_rows_stay_separate(rt, desk, model):
    desk.fill(["a", 1], ["b", 2], ["b", 3], header=["task", "note"])
    await desk.run(rt)
    a, b, other_b = desk.column("rt_run_id")
    model.requests.clear()
    desk.fill(["new", 0], ["b", "edited"], ["a", 1], ["b", 3], ["b", 4], header=["task", "note"])
    assert (await desk.run(rt)).to_do == 2
    assert (asked(model), desk.column("rt_run_id")[1:4], b != other_b) == (["b", "new"], [b, a, other_b], True)
    desk.out.unlink()
    assert ((await desk.run(rt)).succeeded, len(model.of("ann"))) == (5, 2)


async def test_two_invocations_at_once_pay_once(rt, open_rt, desk, model):
    desk.fill(*"abcdef")
    await asyncio.gather(desk.run(rt), desk.run(await open_rt(model)))
    assert (asked(model), desk.column("rt_status")) == (list("abcdef"), ["succeeded"] * 6)


async def test_the_output_is_written_along_the_way_and_a_stopped_batch_goes_on(open_rt, desk, monkeypatch):
    monkeypatch.setattr(runner, "WRITE_SECONDS", 0.01)
    monkeypatch.setattr(runner, "PROGRESS_SECONDS", 0.01)
    rt, seen = await open_rt(clerk(ann=[says(1), Gate()])), []
    desk.fill(*"abc")
    working = asyncio.create_task(desk.run(rt, concurrency=1, on_progress=seen.append))

    async def halfway():
        paid = sum(run.usage.model_calls for run in await rt.runs())
        return (
            paid == 3
            and seen
            and seen[-1].done_now
            and desk.out.exists()
            and desk.column("rt_status") == ["succeeded", "running", "pending"]
        )

    await until(halfway)
    assert (seen[-1].running, seen[-1].pending, seen[-1].seconds_left > 0) == (1, 1, True)
    working.cancel()
    await asyncio.gather(working, return_exceptions=True)
    await rt.close()
    assert (await desk.run(await open_rt(later := clerk()))).succeeded == 3
    assert later.calls == {"ann": 2, "manager": 1}


@pytest.mark.parametrize(("choice", "redone"), [("keep", ["c"]), ("rerun", ["a", "b", "c"])])
async def test_a_changed_table_asks_before_paying_again(rt, desk, model, choice, redone):
    desk.fill("a", "b")
    await desk.run(rt)
    desk.fill("a", "b", "c")
    model.requests.clear()
    with refused("table_changed", r"2 rows\. .* \$0\.4000"):
        await desk.run(rt, solo(max_rounds=5))
    assert "2 rows" in (await desk.run(rt, solo(max_rounds=5), dry_run=True)).warnings[0]
    assert model.requests == []
    await desk.run(rt, solo(max_rounds=5), on_change=choice, fresh=True)
    await desk.run(rt, solo(max_rounds=5))
    assert asked(model) == redone


async def test_a_change_that_cannot_affect_answers_asks_nothing(rt, desk):
    desk.fill("a")
    await desk.run(rt)
    models = {"main": {"settings": {"max_tokens": 100}, "max_concurrency": 2}}
    assert (await desk.run(rt, solo(name="renamed", seat_timeout_seconds=9, models=models))).to_do == 0


async def test_an_output_from_another_database_or_batch_stops_it(rt, desk, sql, model):
    desk.fill("a")
    await desk.run(rt)
    before = desk.out.read_bytes()
    with refused("unknown_runs", "batch 'results'"):
        await desk.run(rt, name="other")
    await rt.prune(0)
    with refused("unknown_runs", "1 run that this database lacks"):
        await desk.run(rt)
    assert (desk.out.read_bytes(), asked(model)) == (before, ["a"])


async def test_neither_the_input_nor_a_strangers_file_is_overwritten(rt, desk, tmp_path):
    desk.fill("a")
    (link := tmp_path / "link.csv").symlink_to(desk.file)
    with refused("invalid_input", "is the input"):
        await rt.batch(desk.file, solo(), out=link)
    desk.out.write_text("name,salary\nAda,1\n")
    with refused("already_exists"):
        await desk.run(rt)
    assert (desk.out.read_text(), await rt.runs()) == ("name,salary\nAda,1\n", [])


async def test_a_failing_row_fails_alone_and_is_retried_from_its_journal(rt, open_rt, desk):
    desk.fill("a", "poison", "c")
    await desk.run(rt)
    assert (desk.column("rt_status"), "Cannot read" in desk.column("rt_error")[1]) == (
        ["succeeded", "failed", "succeeded"],
        True,
    )
    later = await open_rt(mended := clerk(ann=says(1)))
    assert (await desk.run(later)).failed == 1
    assert ((await desk.run(later, retry_failed=True)).succeeded, mended.calls) == (3, {"ann": 1})


@pytest.mark.parametrize(("code", "tried"), [("bad_key", 1), ("model_unreachable", 5), ("model_error", 20)])
async def test_a_fault_that_would_fail_every_row_stops_the_batch(rt, open_rt, desk, code, tried):
    desk.fill(*(f"task {n}" for n in range(30)))
    broken = await open_rt(clerk(manager=lambda request: ModelError("No.", code=code)))
    summary = await desk.run(broken, concurrency=1)
    assert (summary.stopped.code, summary.failed, summary.pending) == (code, tried, 30 - tried)
    assert (await desk.run(rt, retry_failed=code == "model_error")).succeeded == 30


async def test_a_limit_projects_the_cost_and_a_dry_run_runs_nothing(rt, desk, model):
    desk.fill(*"abcdefghij")
    summary = await desk.run(rt, dry_run=True)
    assert (summary.to_do, model.requests, desk.out.exists(), await rt.batches()) == (10, [], False, [])
    summary = await desk.run(rt, limit=2)
    assert (asked(model), summary.projected_cost_usd) == (["a", "b"], pytest.approx(2.0))
    assert desk.column("rt_status") == ["succeeded"] * 2 + ["pending"] * 8


async def test_rows_name_their_own_files_and_a_bad_one_fails_before_it_spends(rt, desk, model, tmp_path):
    for name in ("one", "two", "shared"):
        (tmp_path / f"{name}.txt").write_text(f"The fact is {name}.")
    (tmp_path / "bad.txt").write_bytes(b"\0\1\2" * 99)
    desk.fill(
        ["fact", "one.txt"],
        ["fact", "one.txt; two.txt"],
        ["fact", "gone.txt"],
        ["fact", "bad.txt"],
        header=["task", "files"],
    )
    options = {"source_column": "Files", "sources": [tmp_path / "shared.txt"]}
    await desk.run(rt, concurrency=1, **options)
    assert [prompt(request).count("The fact is") for request in model.of("ann")] == [2, 3]
    assert ["gone.txt" in desk.column("rt_error")[2], "bad.txt" in desk.column("rt_error")[3]] == [True, True]

    (tmp_path / "two.txt").write_text("The fact has changed.")
    assert (await desk.run(rt, **options)).to_do == 1
    (tmp_path / "one.txt").unlink()
    assert (await desk.run(rt, **options)).succeeded == 2
    assert "cannot be read now" in desk.column("rt_warnings")[0]
    (tmp_path / "shared.txt").write_text("So has this.")
    with refused("table_changed"):
        await desk.run(rt, **options)


async def test_an_output_that_is_open_in_excel_is_left_alone(rt, desk, tmp_path):
    desk.out = tmp_path / "results.xlsx"
    desk.fill("a")
    await desk.run(rt)
    before, lock = desk.out.read_bytes(), tmp_path / "~$results.xlsx"
    lock.touch()
    desk.fill("a", "b")
    assert "results.new.xlsx" in (await desk.run(rt)).warnings[0]
    assert (desk.out.read_bytes(), openpyxl.load_workbook(tmp_path / "results.new.xlsx").active.max_row) == (before, 3)
    (tmp_path / "results.new.xlsx").write_text("Now it is mine.")
    assert "results.new2.xlsx" in (await desk.run(rt)).warnings[0]
    assert (tmp_path / "results.new.xlsx").read_text() == "Now it is mine."
    lock.unlink()
    assert ((await desk.run(rt)).to_do, openpyxl.load_workbook(desk.out).active.max_row) == (0, 3)


async def test_a_report_compares_the_panel_with_the_expected_column(rt, desk):
    desk.fill(["abc", 3], ["abcd", 5], ["", 1], header=["task", "truth"])
    await desk.run(rt)
    by_name = await rt.report("results", expected_column="Truth", format="markdown")
    assert "Is the panel worth it?" in by_name
    assert by_name == await rt.report(desk.out, expected_column="Truth", format="markdown")
    assert "abcd" in await rt.report(desk.column("rt_run_id")[1])
    with refused("invalid_input", "'truth'"):
        await rt.report("results", expected_column="trth")
    desk.out.unlink()
    assert "abcd" in await rt.report("results")


async def test_rows_that_a_rerun_has_not_reached_say_that_they_are_stale(rt, desk):
    desk.fill("a", "b")
    await desk.run(rt)
    await desk.run(rt, solo(max_rounds=5), on_change="keep")
    summary = await desk.run(rt, solo(max_rounds=5), on_change="rerun", limit=1)
    assert (["earlier table" in cell for cell in desk.column("rt_warnings")], len(summary.warnings)) == (
        [False, True],
        1,
    )
    with refused("table_changed"):
        await desk.run(rt, solo(max_rounds=5))


@pytest.mark.parametrize(
    "option", [{"task_column": 3}, {"on_progress": 3}, {"max_total_tokens": 0.5}, {"max_cost_usd": -1}, {"limit": 0}]
)
async def test_a_bad_option_is_named(rt, desk, option):
    desk.fill("a")
    with refused("invalid_input", next(iter(option))):
        await desk.run(rt, **option)


async def test_no_more_rows_call_models_at_once_than_the_concurrency(open_rt, desk):
    inside, most = 0, 0

    async def slow(request):
        nonlocal inside, most
        inside += 1
        most = max(most, inside)
        await (first_four.wait() if len(model.of("ann")) <= 4 else asyncio.sleep(0.05))
        inside -= 1
        return says(1)

    first_four, model = asyncio.Barrier(4), clerk(ann=slow)
    desk.fill(*(f"task {n}" for n in range(24)))
    assert ((await desk.run(await open_rt(model), concurrency=4)).succeeded, most) == (24, 4)


async def test_no_more_rows_are_left_to_workers_at_once_than_the_concurrency(open_rt, desk, monkeypatch):
    monkeypatch.setattr(runner, "PROGRESS_SECONDS", 0.01)
    model, seen = clerk(ann=[says(1), Gate()]), []
    desk.fill(*"abcd")
    async with working(await open_rt(model)):
        batch = asyncio.create_task(desk.run(await open_rt(drive=False), concurrency=2, on_progress=seen.append))

        async def past_the_first_row():
            return [summary for summary in seen if summary.done_now][1:]

        later = (await until(past_the_first_row))[-1]
        batch.cancel()
        await asyncio.wait([batch])
    assert (later.succeeded, later.running, later.pending) == (1, 2, 1)

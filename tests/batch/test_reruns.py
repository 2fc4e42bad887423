import pytest

from roundtable import Table
from roundtable.models import ModelError
from roundtable.testing import Reply
from tests.batch.conftest import PRICED, solo
from tests.support.panel import DISPATCH, Panel, call, prompt, refused, results, says

ROWS = ["a", "b"]


def panel_of(bob=(), models=(), **keys):
    seats = [{"id": "ann"}, {"id": "bob", **dict(bob)}, {"id": "cy"}]
    return Table(**{"model": "main", "vote": "number", "models": PRICED | dict(models), "seats": seats, **keys})


@pytest.fixture
def model():
    """Each call costs $0.10. Bob dissents once he is told to, so that the chair has to write."""

    def reply(text):
        return Reply(str(text), output_tokens=10)

    def bob(request):
        return reply(says(2 if "Doubt" in prompt(request) else 1))

    return Panel(manager=reply(DISPATCH), ann=reply(says(1)), bob=bob, cy=reply(says(1)), chair=reply(says(1)))


async def rerun(rt, model, table, **options):
    """The calls that a rerun makes, by agent."""
    model.requests.clear()
    summary = await rt.batch(ROWS, table, name="trial", on_change="rerun", **options)
    assert summary.succeeded == len(ROWS)
    return model.calls


@pytest.mark.databases
async def test_only_the_changed_seat_is_paid_again_as_was_said_beforehand(rt, model):
    await rt.batch(ROWS, panel_of(), name="trial")
    changed = panel_of(bob={"instructions": "Be brief."})
    with refused("table_changed", r"cost about \$0\.2000 .* 6 of its 8 calls can be reused.* --fresh .* \$0\.8000"):
        await rt.batch(ROWS, changed, name="trial")
    assert await rerun(rt, model, changed) == {"bob": 2}
    rows = await rt.rows("trial")
    assert [(row["rt_cost_usd"], row["rt_warnings"]) for row in rows] == [(0.1, None)] * 2
    assert (await rt.replay(rows[0]["rt_run_id"])).matches
    # Reused calls can be reused again, and still count at their first price.
    again = panel_of(bob={"instructions": "Be very brief."})
    (warning,) = (await rt.batch(ROWS, again, name="trial", on_change="rerun", dry_run=True)).warnings
    assert "6 of its 8 calls" in warning
    assert await rerun(rt, model, again) == {"bob": 2}


async def test_what_reads_a_changed_draft_is_paid_again(rt, model):
    await rt.batch(ROWS, panel_of(bob={"instructions": "Doubt."}, max_rounds=1), name="trial")
    changed = panel_of(bob={"instructions": "Doubt more."}, max_rounds=1)
    with refused("table_changed", r"from \$0\.2000 .* to \$0\.4000 .* 6 to 8 of its 10 calls"):
        await rt.batch(ROWS, changed, name="trial")
    model.scripts["bob"] = says(3, "Another reason.")
    assert await rerun(rt, model, changed) == {"bob": 2, "chair": 2}


@pytest.mark.parametrize(
    ("change", "options", "paid"),
    [
        ({"bob": {"model": "other"}}, {}, {"bob"}),
        ({"models": {"main": PRICED["main"] | {"settings": {"temperature": 1}}}}, {}, {"manager", "ann", "bob", "cy"}),
        ({"reasoning_effort": "high"}, {}, {"manager", "ann", "bob", "cy"}),
        ({"bob": {"instructions": "Be brief."}}, {"fresh": True}, {"manager", "ann", "bob", "cy"}),
    ],
)
async def test_an_equal_prompt_is_not_enough(open_rt, model, change, options, paid):
    rt = await open_rt(models={"main": model, "other": model})
    await rt.batch(ROWS, panel_of(), name="trial")
    assert set(await rerun(rt, model, panel_of(**change), **options)) == paid


async def test_a_failed_call_is_made_again_and_a_free_rerun_is_not_thrown_away(rt, model):
    working = model.scripts["cy"]
    model.scripts["cy"] = ModelError("No.", code="refused")
    await rt.batch(ROWS, panel_of(), name="trial")
    model.scripts["cy"] = working
    assert await rerun(rt, model, panel_of(chair={"instructions": "Sum up."})) == {"cy": 2}
    assert await rerun(rt, model, panel_of(chair={"instructions": "Sum up well."})) == {}
    with refused("table_changed"):
        await rt.batch(ROWS, panel_of(reasoning_effort="high"), name="trial")


async def test_a_search_is_reused_only_with_the_same_sources(rt, model, tmp_path):
    def searching(request):
        return says(1) if results(request) else Reply(tool_calls=[call("search_sources", query="pears")])

    model.scripts["ann"] = searching
    (notes := tmp_path / "notes.txt").write_text("Three pears.")
    await rt.batch(ROWS, panel_of(), name="trial", sources=notes)
    changed = panel_of(bob={"instructions": "Be brief."})
    assert await rerun(rt, model, changed, sources=notes) == {"bob": 2}
    notes.write_text("Four pears.")
    assert (await rerun(rt, model, changed, sources=notes))["ann"] == 4


async def test_reused_calls_do_not_lower_the_projection_for_rows_that_have_none(rt):
    rows = [*ROWS, "c", "d"]
    assert (await rt.batch(rows, panel_of(), name="trial", limit=2)).projected_cost_usd == 1.6
    changed = panel_of(bob={"instructions": "Be brief."})
    for dry_run in (False, True):
        summary = await rt.batch(rows, changed, name="trial", limit=2, on_change="rerun", dry_run=dry_run)
        assert (summary.usage.cost_usd, summary.projected_cost_usd) == (0.2, 1.6)


@pytest.mark.databases
async def test_the_warning_of_another_template_is_logged_before_any_call(rt, model, caplog):
    await rt.batch(ROWS, panel_of(), name="trial", task_template="Count {task}.")
    logged_by_then = []
    model.scripts["manager"] = lambda request: logged_by_then.append(caplog.text) or Reply(str(DISPATCH))
    (warning,) = (await rt.batch(ROWS, panel_of(), name="trial")).warnings
    assert warning.startswith("This asks 2 finished rows again")
    assert warning in logged_by_then[0]


async def test_other_options_that_repeat_no_finished_row_give_no_warning(rt):
    await rt.batch(ROWS, panel_of(), name="trial")
    same_tasks = await rt.batch(ROWS, panel_of(), name="trial", task_template="{task}")
    other_rows = await rt.batch([{"claim": "c", "note": ""}], panel_of(), name="trial", task_column="claim")
    assert (same_tasks.done_now, same_tasks.warnings, other_rows.warnings) == (0, [], [])


@pytest.mark.parametrize(
    ("keys", "options", "cause"),
    [
        ({}, {}, "stop_when_sure (not given now)"),
        ({"max_rounds": 5}, {"stop_when_sure": True}, "max_rounds"),
        ({"name": "other", "max_rounds": 5}, {}, "the table ('mine' before, 'other' now)"),
        ({}, {"stop_when_sure": True, "sources": __file__}, "the shared files"),
    ],
)
async def test_a_change_of_rules_is_named(rt, desk, keys, options, cause):
    desk.fill("a")
    await desk.run(rt, solo(name="mine"), stop_when_sure=True)
    (warning,) = (await desk.run(rt, solo(**{"name": "mine"} | keys), dry_run=True, **options)).warnings
    assert f"What differs: {cause}. " in warning


async def test_dates_that_a_spreadsheet_respelled_are_warned_of_and_one_edited_task_is_not(rt, desk):
    options = {"task_template": "What happened on {day}?"}
    desk.fill(["01", "2024-03-01"], ["02", "2024-03-02"], ["03", "2024-03-03"], header=("id", "day"))
    await desk.run(rt, **options)
    desk.fill(["1", "3/1/2024"], ["2", "3/2/2024"], ["3", "3/3/2024"], header=("id", "day"))
    (warning,) = (await desk.run(rt, dry_run=True, **options)).warnings
    assert warning.startswith("3 finished rows have changed")
    assert """In row 2, 'day' was "2024-03-01" and is now "3/1/2024".""" in warning
    desk.fill(["01", "2025-03-01"], ["02", "2024-03-02"], ["03", "2024-03-03"], header=("id", "day"))
    assert (await desk.run(rt, dry_run=True, **options)).warnings == []

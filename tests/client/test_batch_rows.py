import asyncio
import zipfile

import pandas as pd

from roundtable.cli.views.batches import progress_line
from roundtable.models import ModelError
from tests.batch.conftest import clerk, solo
from tests.support.panel import until


async def test_a_frame_goes_to_the_server_and_comes_back_with_its_types(connect):
    rt = await connect(clerk(), solo(name="solo"))
    given = pd.DataFrame({"task": ["a", "bb"], "gold": pd.array([1, None], dtype="Int8")}, index=["x", "y"])
    assert (await rt.batch(given, "solo", name="typed")).out == ""
    frame = await rt.rows("typed", format="pandas")
    pd.testing.assert_frame_equal(frame[given.columns], given)
    assert [(row["gold"], row["rt_verdict"]) for row in await rt.rows("typed")] == [(1, "1"), (None, "2")]


async def test_a_servers_batch_is_reviewed_from_afar(connect):
    rt = await connect(clerk(), solo(name="solo"))
    await rt.batch(["a"], "solo", name="pilot")
    (run,) = (await rt.to_review("pilot", order="least_sure", reviewer="tab 1")).runs
    assert (await rt.to_review("pilot", reviewer="tab 2")).runs == []
    review = (await rt.review(run.id, verdict=5, note="Hm.")).review
    assert (review.verdict, review.note, review.picked) == ("5", "Hm.", "least_sure")
    assert [(row["rt_verdict"], row["rt_review"]) for row in await rt.rows("pilot")] == [("5", "corrected")]
    assert (await rt.undo_review(run.id)).review is None


async def test_one_request_answers_all_and_a_repeat_gets_the_same_receipts(connect):
    rt = await connect(clerk(), solo(name="solo"))
    await rt.batch(["vague 1", "vague 2"], "solo", name="pilot")
    (group,) = await rt.inbox()
    ada = await rt.server.caller("local")
    body = {"question": group.question, "text": "2031"}
    first, second = [await ada.post("/v1/pauses/answer", json=body, headers={"Idempotency-Key": "k"}) for _ in "12"]
    assert (first.status_code, len(first.json()["items"]), second.json()) == (202, 2, first.json())
    await rt.batch(["vague 3"], "solo", name="pilot")
    assert len(await rt.answer_all(group.question, "2032", batch="pilot", standing=True)) == 1
    assert (await rt.batch(["vague 4"], "solo", name="pilot")).succeeded == 1


async def test_two_of_a_servers_batches_are_compared(connect):
    rt = await connect(clerk(), solo(name="solo"))
    for name, template in [("plain", "{task}"), ("longer", "{task}!")]:
        await rt.batch([{"task": "a", "gold": 1}], "solo", name=name, task_template=template)
    assert "plain is ahead of longer" in await rt.report("plain", "longer", expected_column="gold")


async def test_a_server_warns_of_a_forgotten_template(connect):
    rt = await connect(clerk(), solo(name="solo"))
    await rt.batch(["a"], "solo", name="pilot", task_template="{task}!")
    for dry_run in (True, False):
        summary = await rt.batch(["a"], "solo", name="pilot", dry_run=dry_run)
        assert " ".join(summary.warnings).count("This asks 1 finished row again") == 1


async def test_a_forgotten_template_is_told_before_any_row_is_done(connect, caplog):
    rt = await connect(clerk(), solo(name="solo"))
    await rt.batch(["a"], "solo", name="pilot", task_template="{task}!")
    seen = []
    await rt.batch(["a"], "solo", name="pilot", on_progress=lambda now: seen.append((now.succeeded, caplog.text)))
    assert (seen[0][0], "Batch pilot: This asks 1 finished row again" in seen[0][1]) == (0, True)


async def test_a_batch_that_is_held_up_on_a_server_may_be_closed(connect):
    rt = await connect(clerk(ann=ModelError("It is down.", retryable=True, retry_after=600)), solo(name="solo"))
    seen = []
    batch = asyncio.create_task(rt.batch(["a"], "solo", name="pilot", on_progress=seen.append))

    async def is_held_up():
        return seen and seen[-1].blocked_reason

    await until(is_held_up)
    batch.cancel()
    await asyncio.wait([batch])
    assert "You may close this" in progress_line(seen[-1]).plain


async def test_a_workbook_that_differs_only_in_its_age_is_not_kept_as_a_copy(connect, tmp_path):
    rt = await connect(clerk(), solo(name="solo"))
    await rt.batch(["a"], "solo", out=(out := tmp_path / "out.xlsx"))
    with zipfile.ZipFile(out) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(out, "w") as book:
        for name, content in parts.items():
            book.writestr(zipfile.ZipInfo(name), content.replace(b'W3CDTF">2', b'W3CDTF">1'))
    assert (await rt.batch(["a"], "solo", out=out)).warnings == []
    assert "is now out.1.xlsx" in (await rt.batch(["a", "bb"], "solo", out=out)).warnings[0]

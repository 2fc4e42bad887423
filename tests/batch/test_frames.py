"""Batches with no file: data frames and lists in, rows out."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.batch.conftest import clerk, solo
from tests.support.panel import Panel, refused, table

TYPED = pa.table(
    {
        "task": ["a", "bb", None],
        "small": pa.array([1, None, None], pa.int8()),
        "huge": [2**62 + 1, 5, None],
        "price": [Decimal("1.10"), Decimal("2.25"), None],
        "seen": pa.array([datetime(2031, 3, 1, 9, tzinfo=UTC), None, None], pa.timestamp("ms", "Europe/Oslo")),
        "day": [date(2031, 3, 1), None, None],
        "kind": pa.array(["x", "y", None]).dictionary_encode(),
        "tags": [["p"], [], None],
        "raw": [b"\xff\x00", b"", None],
    }
)


async def test_an_arrow_table_comes_back_with_its_types_and_its_empty_row(rt):
    summary = await rt.batch(TYPED, solo(), name="typed")
    table = await rt.rows("typed", format="arrow")
    assert (summary.out, summary.succeeded, summary.failed) == ("", 2, 1)
    assert table.select(TYPED.column_names).equals(TYPED)
    assert table["rt_verdict"].to_pylist() == ["1", "2", None]
    assert table["rt_error"].to_pylist() == [None, None, "invalid_input: The task is empty."]
    first = (await rt.rows("typed"))[0]
    assert first.items() >= (TYPED.to_pylist()[0] | {"rt_cost_usd": 0.2, "rt_reply": None}).items()


@pytest.mark.parametrize(
    "column",
    [
        pa.array([0, 3_000_000], pa.date32()),
        pa.array([0, -800_000], pa.date32()),
        pa.array([0, 2**48], pa.timestamp("ms")),
        pa.array([0, 2**48], pa.timestamp("ms", "Europe/Oslo")),
        pa.array([0, 2**62], pa.duration("s")),
        pa.array([[0], [0, 3_000_000]], pa.list_(pa.date32())),
    ],
    ids=lambda column: str(column.type),
)
async def test_a_date_that_python_cannot_hold_is_refused_by_its_cell(rt, tmp_path, column):
    frame = pa.table({"task": ["a", "b"], "until": column})
    pq.write_table(frame, file := tmp_path / "far.parquet")
    for given in (frame, file):
        with refused("invalid_input", "row 2 of the column 'until'.*9999"):
            await rt.batch(given, solo(), name="far")


async def test_a_polars_frame_comes_back_as_it_was(rt):
    given = pl.DataFrame(TYPED).with_columns(level=pl.Series(["low", "high", "low"], dtype=pl.Enum(["low", "high"])))
    await rt.batch(given, solo(), name="typed")
    frame = await rt.rows("typed", format="polars")
    assert frame.select(given.columns).schema == given.schema
    assert frame.select(given.columns).equals(given)
    assert frame.schema["rt_agreement"] == pl.Float64


async def test_a_pandas_frame_keeps_its_index_and_gets_typed_data(open_rt):
    rt = await open_rt(clerk(chair={"size": 3, "parts": {"a": 1}}))
    given = pd.DataFrame(
        {
            "task": ["a", "poison"],
            "count": pd.array([1, None], dtype="Int32"),
            "level": pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
            "seen": pd.to_datetime(["2031-03-01 09:00:00.000000001", None], utc=True),
            "score": [0.5, float("nan")],
        },
        index=[70, 30],
    )
    table = solo(output_schema={"type": "object", "properties": {"size": {}, "parts": {}}})
    await rt.batch(given.assign(mixed=[1, "one"]), table, name="typed")
    frame = await rt.rows("typed", format="pandas")
    pd.testing.assert_frame_equal(frame[given.columns], given)
    assert (str(frame["size"].dtype), frame["size"][70], frame["parts"][70]) == ("Int64", 3, '{"a": 1}')
    assert list(frame["mixed"]) == ["1", "one"]
    assert list((await rt.rows("typed"))[0])[5:7] == ["mixed", "rt_status"]


async def test_results_serve_as_the_next_input_and_pay_nothing_again(rt, model):
    await rt.batch(pd.DataFrame({"task": ["a", "bb"]}), solo(), name="again")
    results = await rt.rows("again", format="pandas")
    await rt.batch(results.assign(gold=[1, 3]).iloc[::-1], solo(), name="again")
    frame = await rt.rows("again", format="pandas")
    assert (list(frame.index), list(frame["rt_verdict"]), len(model.of("ann"))) == ([1, 0], ["2", "1"], 2)
    assert "1/2" in await rt.report("again", format="markdown", expected_column="gold")


async def test_parquet_goes_in_and_out(rt, model, tmp_path):
    pq.write_table(TYPED, source := tmp_path / "in.parquet")
    for _ in range(2):
        summary = await rt.batch(source, solo(), out=tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.select(TYPED.column_names).equals(pq.read_table(source))
    assert (written["rt_verdict"].to_pylist(), len(model.of("ann")), summary.warnings) == (["1", "2", None], 2, [])
    source.write_bytes(source.read_bytes()[:-20])
    with refused("invalid_input", "damaged"):
        await rt.batch(source, solo(), name="cut")


async def test_the_rows_outlive_their_files(rt, desk, tmp_path):
    book = openpyxl.Workbook()
    cells = ["a", 1, datetime(2031, 3, 1, 9), time(9), timedelta(hours=30), "x", "y"]
    book.active.append(["task", "gold", "when", "at", "took", "note", "note"])
    book.active.append(cells)
    book.save(source := tmp_path / "in.xlsx")
    desk.file = source
    await desk.run(rt)
    desk.type_in("mine", "kept")
    await desk.run(rt)
    assert await rt.rows(desk.out) == await rt.rows("results")
    source.unlink()
    desk.out.unlink()
    (row,) = await rt.rows("results")
    assert (list(row.values())[:7], row["note (2)"], row["mine"]) == (cells, "y", "kept")
    assert "1/1" in await rt.report("results", format="markdown", expected_column="gold")


@pytest.mark.databases
async def test_the_input_is_stored_once_and_pruned_with_the_last_run(rt, sql):
    await rt.batch(["a", "bb", "ccc"], solo(), name="kept", limit=2)
    assert [row["rt_status"] for row in await rt.rows("kept")] == ["succeeded", "succeeded", "pending"]
    await rt.prune(1)
    assert sql("SELECT batch FROM rt_batch_inputs") == [("kept",)]
    await rt.prune(0)
    assert (sql("SELECT batch FROM rt_batch_inputs"), await rt.rows("kept")) == ([], [])


async def test_a_batch_with_no_stored_input_has_its_tasks(rt, sql):
    await rt.batch([{"question": "a"}, {"question": "bb"}], solo(), name="early", concurrency=1)
    sql("DELETE FROM rt_batch_inputs")
    assert sorted((row["task"], row["rt_verdict"]) for row in await rt.rows("early")) == [("a", "1"), ("bb", "2")]


async def test_mistakes_are_named(rt):
    await rt.batch(["a"], solo(), name="pilot")
    twice = pa.table([["a"], ["b"]], names=["task", "task"])
    with refused("invalid_input", "a name"):
        await rt.batch(["a"], solo())
    with refused("invalid_input", "called 'task'"):
        await rt.batch(twice, solo(), name="twice")
    with refused("not_found", "Did you mean 'pilot'"):
        await rt.rows("pilto")
    with refused("invalid_input", "Did you mean 'pandas'"):
        await rt.rows("pilot", format="panda")


async def test_polars_lists_of_text_come_back_in_pandas_too(open_rt):
    rt = await open_rt(Panel())
    given = pl.DataFrame({"task": ["a"], "tags": [["x"]], "kind": pl.Series(["b"], dtype=pl.Enum(["c", "b"]))})
    await rt.batch(given, table(["ann"], routing=False), name="tagged")
    assert list((await rt.rows("tagged", format="pandas"))["tags"][0]) == ["x"]
    assert (await rt.rows("tagged", format="polars")).select(given.columns).schema == given.schema


async def test_dicts_that_differ_in_their_keys_or_types_stay_as_they_were_as_json(open_rt):
    rt = await open_rt(Panel())
    dicts = {"keys": [{"a": 1}, {"b": "x"}], "types": [{"a": 1}, {"a": "n/a"}]}
    await rt.batch(pd.DataFrame({"task": ["a", "b"], **dicts}), table(["ann"], routing=False), name="labelled")
    found = await rt.rows("labelled")
    assert {name: [json.loads(row[name]) for row in found] for name in dicts} == dicts

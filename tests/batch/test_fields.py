import csv

import openpyxl
import pytest

from roundtable import RoundtableError
from roundtable.models import ModelError
from tests.support.fields import COUNTRY, PAPER, PATIENTS, SCHEMA, claim, fills, voting
from tests.support.panel import Panel, table

AGREED = fills(patients=PATIENTS, country=COUNTRY)
ROWS = [{"task": "Extract.", "abstract": PAPER}]


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def agreeing(reply=AGREED, **scripts):
    return Panel(**{"ann": reply, "bob": reply, "cy": reply, "chair": "Look again.", **scripts})


@pytest.mark.parametrize("option", ["text_column", "source_column"])
async def test_a_cell_is_the_source_and_each_field_has_three_columns(open_rt, tmp_path, option):
    panel = agreeing(fills(patients=PATIENTS, country=claim("=1+1", "made up")))
    rt = await open_rt(panel)
    for _ in range(2):
        summary = await rt.batch(ROWS, voting(), out=tmp_path / "out.csv", **{option: "abstract"})
    (row,) = read(tmp_path / "out.csv")
    assert list(row.items())[16:23] == [
        ("patients", "120"),
        ("patients.votes", "3 of 3"),
        ("patients.quote", "We enrolled 120 adults"),
        ("country", "'=1+1"),
        ("country.votes", "3 of 3"),
        ("country.quote", ""),
        ("rt_votes", "3 of 3"),
    ]
    assert (row["rt_citations"].startswith("abstract, line 1"), len(panel.requests), summary.warnings) == (True, 3, [])
    await rt.batch(
        [ROWS[0] | {"abstract": f"{PAPER} More."}], voting(), out=tmp_path / "out.csv", **{option: "abstract"}
    )
    assert len(panel.requests) == 6


@pytest.mark.parametrize("name", ["gone.pdf", "papers/old ones", f"{'a long title ' * 5}et al. 2020.pdf"])
async def test_a_mistyped_path_is_not_taken_for_a_text(open_rt, tmp_path, name):
    rt = await open_rt(agreeing())
    summary = await rt.batch([{"task": "Go.", "paper": name}], voting(), out=tmp_path / "o.csv", source_column="paper")
    assert summary.failed == 1


async def test_no_field_takes_the_column_of_another(open_rt, tmp_path):
    names = ["task", "n", "n.votes", "N", "rt_votes", "size"]
    rt = await open_rt(agreeing(fills(**{name: number for number, name in enumerate(names)})))
    at = voting(output_schema={"properties": {name: {"type": "integer"} for name in names}})
    await rt.batch([{"task": "Go.", "size.quote": "mine"}], at, out=tmp_path / "out.csv")
    (row,) = read(tmp_path / "out.csv")
    columns = ["rt_data_task", "n", "rt_data_n.votes", "rt_data_rt_data_N", "rt_data_rt_votes", "rt_data_size"]
    assert [row[column] for column in columns] == list("012345")
    assert (row["task"], row["n.votes"], row["size.quote"]) == ("Go.", "3 of 3", "mine")


async def test_disputed_and_unsupported_cells_are_tinted(open_rt, tmp_path):
    schema = {"properties": SCHEMA["properties"] | {"drug": {"type": "string"}}}
    reply = fills(patients=PATIENTS, country=None, drug="aspirin")
    rt = await open_rt(agreeing(reply, cy=fills(patients=120, country=COUNTRY, drug="aspirin")))
    out = tmp_path / "out.xlsx"
    for _ in range(2):
        summary = await rt.batch(ROWS, voting(output_schema=schema), out=out, text_column="abstract")
    header, row = openpyxl.load_workbook(out).active.rows
    tinted = {top.value: cell.fill.fgColor.rgb for top, cell in zip(header, row, strict=True) if cell.fill.fill_type}
    assert (list(tinted), len(set(tinted.values())), summary.warnings) == (["country", "drug"], 2, [])

    run = (await rt.runs())[0]
    for target in (run.id, "out"):
        report = await rt.report(target, format="markdown")
        assert "| patients | 120 | 3 of 3 | “We enrolled 120 adults” (abstract, line 1) |" in report
        assert "| country | not reported | 2 of 3 | |" in report
        assert "| drug | aspirin | 3 of 3 | **✗ Unsupported: no quote was given** |" in report
        assert "Unsupported: no quote was given" in await rt.report(target)


async def test_a_row_is_doubtful_until_it_is_reviewed(open_rt):
    rt = await open_rt(agreeing(fills(patients=PATIENTS, country="Chile")))
    assert (await rt.batch(ROWS, voting(), name="trials", text_column="abstract")).doubtful == 1
    await rt.review((await rt.runs())[0].id, data={"country": "Peru"})
    assert (await rt.batch(ROWS, voting(), name="trials", text_column="abstract")).doubtful == 0


async def test_a_folder_of_papers_in_place_of_the_sheet_is_told_what_to_do(open_rt, tmp_path):
    rt = await open_rt(agreeing())
    with pytest.raises(RoundtableError, match=r"is a folder.*source column"):
        await rt.batch(tmp_path, voting(), name="trials")


@pytest.mark.parametrize("typed", ["121", ""])
@pytest.mark.parametrize("at", [voting(), table(output_schema=SCHEMA)], ids=["fields", "chair"])
async def test_an_edit_to_the_data_is_backed_up(open_rt, tmp_path, at, typed):
    rt = await open_rt(agreeing(chair='So.\nDISSENT: none\nDATA: {"patients": 120, "country": null}'))
    out = tmp_path / "out.csv"
    await rt.batch(ROWS, at, out=out)
    out.write_bytes(out.read_bytes().replace(b",120,", f",{typed},".encode()))
    summary = await rt.batch(ROWS, at, out=out)
    (backup,) = tmp_path.glob("out.*.backup.csv")
    assert (read(backup)[0]["patients"], read(out)[0]["patients"]) == (typed, "120")
    assert backup.name in summary.warnings[0]


@pytest.mark.parametrize("is_edited", [True, False])
@pytest.mark.parametrize("change", ["row", "schema"])
async def test_an_edit_is_backed_up_also_when_its_row_or_its_column_goes(open_rt, tmp_path, change, is_edited):
    rt = await open_rt(agreeing())
    out = tmp_path / "out.csv"
    await rt.batch(ROWS, voting(), out=out, text_column="abstract")
    if is_edited:
        out.write_bytes(out.read_bytes().replace(b",120,", b",121,"))
    rows = ROWS if change == "schema" else [{"task": "Another.", "abstract": PAPER}]
    schema = {"properties": {"country": {"type": "string"}}} if change == "schema" else SCHEMA
    await rt.batch(rows, voting(output_schema=schema), out=out, text_column="abstract", on_change="rerun")
    assert [read(backup)[0]["patients"] for backup in tmp_path.glob("*.backup.csv")] == (["121"] if is_edited else [])


async def test_absent_seats_can_be_asked_later(open_rt, tmp_path):
    other = fills(patients=64, country=COUNTRY)
    panel = agreeing(ann=other, cy=[ModelError("Down."), AGREED])
    rt = await open_rt(panel)
    options = {"out": tmp_path / "out.csv", "text_column": "abstract"}
    await rt.batch(ROWS, voting(max_rounds=1), **options)
    assert [(row["patients"], row["patients.votes"]) for row in read(options["out"])] == [("64", "1 of 3")]
    summary = await rt.batch(ROWS, voting(max_rounds=1), retry_absent=True, **options)
    assert [(row["patients"], row["patients.votes"]) for row in read(options["out"])] == [("120", "2 of 3")]
    assert (panel.calls, summary.warnings) == ({"ann": 1, "bob": 1, "cy": 2, "chair": 2}, [])

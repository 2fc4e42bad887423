"""What a batch makes of its sources, and of rows that are no tasks."""

import pytest

from roundtable.batch.sheets.reading import parse_sheet
from roundtable.batch.sheets.totals import without_totals
from roundtable.domain.errors import InvalidInputError
from roundtable.tools.sources import ocr, run_sources
from tests.batch.conftest import clerk, solo
from tests.tools.test_sources_samples import SCAN, as_first_read, pdf


@pytest.mark.parametrize(
    ("ending", "left_out"),
    [
        ("Total,80", 1),
        ("TOTAL:,", 1),
        ("Grand total,=SUM(B2:B3)", 1),
        ("Summe,80 h", 1),
        ("合计,80", 1),
        ("Total hours,80", 1),
        ("Total,80\nAverage,40", 2),
        ("Total hours,7", 0),
        ("Total the angles of a hexagon.,80", 0),
        ("Total,in French", 0),
        ("Total,80\nHow?,1", 0),
    ],
)
def test_closing_totals_are_no_tasks(ending, left_out):
    sheet = parse_sheet(f"task,hours\nWhy?,30\nWho?,50\n{ending}".encode(), "a.csv")
    kept, warnings = without_totals(sheet)
    assert (len(sheet.rows) - len(kept.rows), len(warnings)) == (left_out, left_out)


@pytest.mark.parametrize(("hours", "left_out"), [(80, 1), (7, 0)])
def test_a_total_with_words_beside_it_counts_only_with_a_true_sum(hours, left_out):
    sheet = parse_sheet(f"task,who,hours\nWhy?,Ada,30\nWho?,Bo,50\nTotals,2 people,{hours}".encode(), "a.csv")
    assert len(without_totals(sheet)[1]) == left_out


async def test_a_total_row_is_not_run_and_the_summary_says_so(open_rt, desk):
    desk.fill(["Why?", 30], ["Total", 30], header=("task", "hours"))
    summary = await desk.run(await open_rt(clerk()))
    assert desk.column("task") == ["Why?"]
    assert summary.warnings[0].startswith("Row 3, 'Total', sums up the sheet")


async def test_a_batch_whose_sources_were_all_left_out_is_refused(open_rt, desk, tmp_path):
    (empty := tmp_path / "empty.txt").touch()
    desk.fill("Why?")
    with pytest.raises(InvalidInputError, match="None of the sources could be read"):
        await desk.run(await open_rt(panel := clerk()), sources=empty)
    assert not panel.calls


async def test_rows_with_files_of_their_own_share_one_index_of_the_rest(open_rt, desk, tmp_path, monkeypatch):
    built, build = [], run_sources.Index
    monkeypatch.setattr(run_sources, "Index", lambda documents: built.append(len(documents)) or build(documents))
    (shared := tmp_path / "shared").mkdir()
    for number in range(3):
        (shared / f"{number}.txt").write_text(f"Barley field {number}\n\n" + "Too long to be shown whole. " * 2000)
        (tmp_path / f"own{number}.txt").write_text(f"Barley barn {number}")
    desk.fill(*([f"barley {number}", f"own{number}.txt"] for number in range(3)), header=("task", "file"))
    await desk.run(await open_rt(panel := clerk()), sources=shared, source_column="file")
    assert sorted(built) == [1, 1, 1, 3]
    assert all(str(request).count("Barley barn") == 1 and "Barley field" in str(request) for request in panel.of("ann"))


async def test_a_batch_from_before_these_readers_pays_for_no_row_again(open_rt, desk, tmp_path, monkeypatch):
    async def recognised(content, name, pages):
        return [page._replace(text="Scanned words", is_scan=False, ocr_from=0) for page in pages]

    (folder := tmp_path / "files").mkdir()
    (folder / "a.csv").write_text("m,n\nx,1")
    (folder / "scan.pdf").write_bytes(pdf(SCAN, SCAN))
    desk.fill(["Why?", "files"], ["Who?", "files"], header=("task", "file"))
    rt = await open_rt(panel := clerk())
    options = {"sources": folder, "source_column": "file"}
    with as_first_read(monkeypatch), monkeypatch.context() as patch:
        patch.setattr(ocr, "is_installed", lambda: False)
        patch.setattr("roundtable.batch.plan._counts_scans", lambda account: False)
        patch.setattr("roundtable.tools.sources.gather._refusals", {})
        await desk.run(rt, limit=1, **options)
    monkeypatch.setattr(ocr, "is_installed", lambda: True)
    monkeypatch.setattr(ocr, "with_scans_read", recognised)
    summary = await desk.run(rt, **options)
    assert (summary.succeeded, summary.warnings, panel.calls["ann"]) == (2, [], 2)
    assert "scan.pdf" in str(panel.of("manager")[1])


async def test_a_path_is_found_with_what_copying_it_adds(rt, desk, tmp_path):
    (tmp_path / "papers").mkdir()
    (paper := tmp_path / "papers/a.txt").write_text("We enrolled 120 adults.")
    cells = [f'"{paper}"', '"papers\\a.txt"', "'papers/a.txt'", "“papers/a.txt”", "\u202apapers/a.txt\u200b"]
    desk.fill(*(["How many?", cell] for cell in [*cells, '\u202a"papers/b.txt"', '""']), header=("task", "paper"))
    await desk.run(rt, source_column="paper")
    assert desk.column("rt_status") == ["succeeded"] * len(cells) + ["failed"] * 2
    assert "The source 'papers/b.txt' does not exist" in desk.column("rt_error")[-2]


async def test_a_note_in_a_column_of_files_is_warned_of_and_a_column_of_abstracts_is_not(rt, desk, tmp_path):
    (tmp_path / "a.txt").write_text("We enrolled 120 adults.")
    desk.fill("a.txt", "a.txt", "Exported on 3 May.", header=("paper",))
    (warning,) = (await desk.run(rt, source_column="paper", dry_run=True)).warnings
    assert warning.startswith("In row 4, 'paper' has sentences and names no file")
    desk.fill("a.txt", "We enrolled 85.", "We enrolled 40.", header=("paper",))
    assert (await desk.run(rt, source_column="paper", dry_run=True)).warnings == []


async def test_an_empty_column_with_a_fields_name_says_where_the_field_is(rt, desk):
    schema = {"properties": {"patients": {"type": "integer"}, "country": {"type": "string"}}}
    desk.fill(["Read it.", "", "Peru"], header=("task", "Patients", "country"))
    (warning,) = (await desk.run(rt, solo(vote="fields", output_schema=schema), dry_run=True)).warnings
    assert ("'Patients' stays empty" in warning, "'rt_data_patients'" in warning) == (True, True)


async def test_a_file_url_and_a_path_in_another_case_find_their_file(open_rt, desk, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "My Papers").mkdir()
    (paper := tmp_path / "My Papers/Mu\u0308ller; 100%.txt").write_text("We enrolled 120 adults.")
    url = paper.as_uri()
    urls = [url, f'"{url}#page=2"', url.replace("file://", "FILE://localhost"), url.replace("file://", "file:")]
    typed = ["my papers\\MÜLLER; 100%.TXT", "~/My papers/../my papers/müller; 100%.txt", str(paper).upper()]
    wrong = [url.replace("file://", "file://elsewhere"), f"{url}%00", "my papers/muller.txt"]
    desk.fill(*(["How many?", cell] for cell in [*urls, url.lower(), *typed, *wrong]), header=("task", "paper"))
    await desk.run(await open_rt(panel := clerk()), source_column="paper")
    assert desk.column("rt_status") == ["succeeded"] * 8 + ["failed"] * 3
    assert ["We enrolled 120" in str(request) for request in panel.of("ann")] == [True] * 8
    assert all("does not exist" in error for error in desk.column("rt_error")[8:])


async def test_a_name_that_fits_several_files_fails_its_row_and_lists_them(rt, desk, tmp_path):
    for name in ("trial.txt", "Trial.txt"):
        (tmp_path / name).write_text(f"This is {name}.")
    if (tmp_path / "TRIAL.txt").exists():
        pytest.skip("This file system does not tell letter cases apart.")
    desk.fill(["How many?", "Trial.txt"], ["How many?", "TRIAL.txt"], header=("task", "paper"))
    await desk.run(rt, source_column="paper")
    assert desk.column("rt_status") == ["succeeded", "failed"]
    assert f"{tmp_path / 'Trial.txt'}, {tmp_path / 'trial.txt'}" in desk.column("rt_error")[1]

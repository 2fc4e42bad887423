import shutil

import pytest

from roundtable.domain.errors import InvalidInputError
from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, prompt, refused, results, says, table, using
from tests.support.web_server import WebServer
from tests.tools.test_sources_samples import as_first_read

TRUE = '[q3/report.txt: "REVENUE rose by  12 percent"]'
FALSE = '[q3/report.txt: "Revenue rose by 21 percent"]'
PAGE = "<html><body><article><p>The bridge opened in 1932 and carries eight lanes.</p></article></body></html>"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs/q3").mkdir(parents=True)
    (tmp_path / "docs/q3/report.txt").write_text("Summary\n\nRevenue rose by 12 percent in the autumn.\n")
    (tmp_path / "docs/other.md").write_text("公司的总部位于上海。\n")
    return tmp_path / "docs"


def checks(run):
    return [(cited.source, cited.locator, cited.quote, cited.verified) for cited in run.result.citations]


async def test_a_model_without_tools_gets_passages_and_its_quotes_are_checked(run_with, folder):
    panel = Panel(chair=says("yes", f"It rose {TRUE}, or so {FALSE}."))
    run = await run_with(panel, table(), "How did revenue change?", sources=[folder])
    assert "Revenue rose by 12 percent" in prompt(panel.of("ann")[0])
    assert "q3/report.txt" in prompt(panel.of("manager")[0])
    assert not panel.of("ann")[0].tools
    assert checks(run) == [
        ("q3/report.txt", "line 3", "REVENUE rose by  12 percent", True),
        ("q3/report.txt", None, "Revenue rose by 21 percent", False),
    ]


async def test_seats_and_the_chair_see_which_quotes_failed(run_with, folder):
    panel = Panel(ann=says(1, TRUE), bob=says(2, FALSE))
    run = await run_with(panel, table(), sources=folder)
    for reader in (panel.of("cy")[1], panel.of("bob")[1], panel.of("chair")[0]):
        assert prompt(reader).count("NOT found") == 1
        assert 'NOT found in the source: "Revenue rose by 21 percent"' in prompt(reader)
    assert [verified for *_, verified in checks(run)] == [True, False]
    assert run.result.warnings == ["1 of the 1 quotes in the last draft of bob could not be verified."]


async def test_a_citation_in_a_run_without_sources_is_unverified(run_with):
    run = await run_with(Panel(manager={"decision": "direct", "answer": TRUE}), table())
    assert [verified for *_, verified in checks(run)] == [False]


async def test_the_research_table_searches_in_chinese_too(run_with, folder):
    panel = Panel(
        finder=using(call("search_sources", query="总部在哪里")), chair=says("上海", "[other.md：“总部位于上海”]")
    )
    run = await run_with(panel, "research", sources=[folder], model="main")
    assert "总部位于上海" in results(panel.of("finder")[1])[0]
    assert checks(run) == [("other.md", "line 1", "总部位于上海", True)]


async def test_text_is_stored_once_and_no_later_step_needs_the_files(open_rt, folder, sql):
    rt = await open_rt(Panel(manager=[ASK, ASK, DISPATCH], chair=says("yes", TRUE)))
    await rt.run(table(), "Another run", sources=[folder])
    run = await rt.run(table(), "Go", sources=[folder], request_id="q")
    shutil.rmtree(folder)
    later = await open_rt(Panel(chair=says("yes", TRUE)))
    await later.answer(run.pauses[0].id, "2025")
    run = await later.run(table(), "Go", sources=[folder], request_id="q")
    follow_up = await later.run(None, "More", session_id=run.session_id)
    assert run.result.citations[0].verified
    assert follow_up.result.citations[0].verified
    assert sql("SELECT count(*) FROM rt_documents") == [(2,)]


async def test_an_unreadable_file_is_a_warning_and_a_missing_one_an_error(open_rt, folder):
    (folder / "broken.pdf").write_bytes(b"%PDF-1.4 and nothing more")
    rt = await open_rt(Panel())
    with refused("invalid_input", "nowhere"):
        await rt.run(table(), "Go", sources=[folder, folder / "nowhere"])
    assert await rt.runs() == []
    warning, _ = (await rt.run(table(), "Go", sources=[folder])).result.warnings
    assert "broken.pdf" in warning


async def test_a_url_that_the_caller_names_is_a_source(run_with):
    with WebServer({"/bridge": PAGE}) as site:
        url = f"{site.url}/bridge"
        run = await run_with(Panel(chair=says("yes", f'[{url}: "opened in 1932"]')), table(), sources=[url])
    assert [(cited.source, cited.verified) for cited in run.result.citations] == [(url, True)]


async def test_what_a_seat_fetched_can_be_quoted_after_a_restart(open_rt):
    with WebServer({"/bridge": PAGE}) as site:
        url = f"{site.url}/bridge"
        script = using(call("fetch_url", url=url), call("request_clarification", question="More?"))
        run = await (await open_rt(Panel(ann=script))).run(
            equipped("fetch_url", web={"allow_hosts": ["127.0.0.1"]}), "Go"
        )
    later = await open_rt(Panel(ann=says(1, f'[{url}: "carries eight lanes"]')))
    await later.answer(run.pauses[0].id, "No")
    assert (await later.wait(run.id)).result.citations[0].verified


async def test_a_seat_cannot_fetch_a_private_address_unless_the_table_allows_it(run_with):
    with WebServer({"/": PAGE}) as site:
        run = await run_with(Panel(ann=using(call("fetch_url", url=site.url))), equipped("fetch_url"))
    assert (site.requests, "1932" in run.result.answer) == ([], False)


async def test_tools_that_the_run_cannot_use_are_left_out_with_a_warning(run_with, monkeypatch):
    monkeypatch.delenv("ROUNDTABLE_SEARXNG_URL", raising=False)
    run = await run_with(panel := Panel(), equipped("read_file", "web_search"))
    assert (list(panel.requests[0].tools), len(run.result.warnings)) == ([], 2)


async def test_the_manager_cannot_answer_alone_about_sources_that_it_has_not_read(run_with, folder):
    run = await run_with(Panel(manager={"decision": "direct", "answer": "It fell."}), table(), sources=[folder])
    assert run.result.answer == "All in all."


async def test_a_run_whose_sources_were_all_left_out_is_refused_before_it_spends(run_with, tmp_path):
    (tmp_path / "empty.txt").touch()
    panel = Panel()
    with pytest.raises(InvalidInputError, match=r"None of the sources could be read.*'empty.txt'.*it is empty"):
        await run_with(panel, table(), sources=[tmp_path / "empty.txt"])
    assert not panel.calls


async def test_a_new_run_reads_a_file_anew_and_an_earlier_one_keeps_its_text(open_rt, tmp_path, monkeypatch):
    (file := tmp_path / "a.csv").write_text("m,n\nx,1")
    rt = await open_rt(Panel(chair=says("yes", '[a.csv: "as first read"] [a.csv: "n: 1"]')))
    with as_first_read(monkeypatch):
        before = await rt.run(table(), "What was first read?", sources=[file], request_id="once")
    after = await rt.run(table(), "What was first read?", sources=[file])
    assert [[cited.verified for cited in run.result.citations] for run in (before, after)] == [
        [True, False],
        [False, True],
    ]
    assert (await rt.run(table(), "What was first read?", sources=[file], request_id="once")).id == before.id
    assert [document["text"] for document in (await rt.export_run(before.id))["documents"]] == ["as first read"]


async def test_an_answer_that_quotes_none_of_its_sources_is_a_warning(run_with, folder):
    (warning,) = (await run_with(Panel(), table(), sources=[folder])).result.warnings
    assert "quotes none of the sources" in warning
    assert (await run_with(Panel(ann=says(1, TRUE)), table(), sources=[folder])).result.warnings == []


async def test_a_seat_gets_passages_for_its_brief_after_those_that_all_share(open_rt, folder):
    filler = "The matter was discussed at length. " * 8
    (folder / "minutes.txt").write_text("".join(f"Revenue did change in week {n}. {filler}\n\n" for n in range(99)))
    (folder / "court.txt").write_text("A lawsuit is pending.")
    seats = [{"id": "ann", "brief": "Look for a lawsuit."}, {"id": "bob"}]
    rt = await open_rt(panel := Panel(manager=DISPATCH | {"seats": seats}))
    run = await rt.run(table(), "Did revenue change?", sources=[folder])
    ann, bob = (prompt(panel.of(seat)[0]).partition("</task>") for seat in ("ann", "bob"))
    assert ann[0] == bob[0]
    assert ["A lawsuit is pending." in text for text in (ann[0], ann[2], bob[2])] == [False, True, False]
    assert (await rt.replay(run.id)).matches

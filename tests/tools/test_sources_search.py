import asyncio
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.tools.protocol import Invocation, ToolContext, ToolError
from roundtable.tools.sources import run_sources
from roundtable.tools.sources.documents import Document
from roundtable.tools.sources.extract import extract
from roundtable.tools.sources.passages import spans
from roundtable.tools.sources.run_sources import SourceCache
from roundtable.tools.sources.tools import read_source, search_sources
from tests.tools.test_sources_samples import MemorySourceStore, library_of, pdf

FILES = {
    "port.txt": "The harbour was dredged, and the pilots were running again.",
    "farm.txt": "The barley was har-\nvested near the café, and the rest was sold.",
    "zh.txt": "本季度的收入增长了，主要来自iPhone销售。猫很可爱。",
    "ja.txt": "東京タワーは電波塔です。",
    "ko.txt": "서울에서 회의가 열렸습니다.",
    "hi.txt": "भारत की राजधानी दिल्ली है।",
}


async def found(library, query, limit=5):
    return [passage.source for passage in await library.search(query, limit)]


def call_with(files, **options):
    return Invocation(ToolContext(None, "run", "user", "call"), library_of(files), **options)


@pytest.fixture
def builds(monkeypatch):
    sizes, build = [], run_sources.Index
    monkeypatch.setattr(run_sources, "Index", lambda documents: sizes.append(len(documents)) or build(documents))
    return sizes


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("Does the pilot run?", "port.txt"),
        ("CAFE", "farm.txt"),
        ("harvesting", "farm.txt"),
        ("收入是多少", "zh.txt"),
        ("ｉｐｈｏｎｅ", "zh.txt"),
        ("猫", "zh.txt"),
        ("タワー", "ja.txt"),
        ("서울", "ko.txt"),
        ("दिल्ली", "hi.txt"),
        ('NOT barley* OR "( col:x NEAR/2 ^ \0 \ud800', "farm.txt"),
        pytest.param(" ".join(f"w{n}" for n in range(150_000)) + " barley?", "farm.txt", id="a whole task"),
    ],
)
async def test_the_best_passage_comes_first(query, source):
    assert await found(library_of(FILES), query, 1) == [source]


@pytest.mark.parametrize("query", ["", '"*_', "zebra", "丸ing"])
async def test_a_query_that_matches_nothing_finds_nothing(query):
    assert await found(library_of(FILES), query) == []


async def test_a_passage_names_its_page_or_row():
    library = library_of({"a.pdf": pdf("Apples", "Pears"), "b.csv": "fruit,price\nfig,2\nplum,3"})
    passages = [(await library.search(query, 1))[0] for query in ("pear", "plum")]
    assert [(it.locator, it.text) for it in passages] == [
        ("page 2", "Pears"),
        ("row 3", "fruit: plum | price: 3"),
    ]


@settings(deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.sampled_from(["word ", "x", "字", "。", "\n", ". ", "\n\n"]), st.integers(1, 700))))
def test_passages_are_short_and_leave_nothing_out(parts):
    text = "".join(part * times for part, times in parts)
    passages = [text[start:end] for start, end in spans(Document("d", text, {}))]
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(0 < len(passage) <= 1200 for passage in passages)


async def test_runs_share_one_index_and_a_saved_page_does_not_rebuild_it(builds):
    store, indexes = MemorySourceStore(), SourceCache()
    runs = [library_of(FILES, store, indexes) for _ in range(5)]
    assert await asyncio.gather(*(found(run, "barley") for run in runs)) == [["farm.txt"]] * 5
    await runs[0].save("https://example.org", await extract(b"Barley prices: barley is dear.", "page"))
    assert await found(runs[0], "barley prices") == ["https://example.org", "farm.txt"]
    assert await found(runs[0], "barley harvested") == ["farm.txt", "https://example.org"]
    assert await found(runs[1], "prices") == []
    assert (builds, store.gets) == ([len(FILES), 1], len(FILES) + 1)


async def test_a_cancelled_search_leaves_the_build_to_the_others(builds):
    library = library_of(FILES)
    first, second = (asyncio.create_task(found(library, "barley")) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert (await second, len(builds)) == (["farm.txt"], 1)


async def test_a_failed_build_is_tried_again():
    store = MemorySourceStore()
    library = library_of(FILES, store)
    documents, store.documents = store.documents, {}
    with pytest.raises(KeyError):
        await found(library, "barley")
    store.documents = documents
    assert await found(library, "barley") == ["farm.txt"]


async def test_the_least_recently_used_index_is_dropped(builds):
    indexes = SourceCache(capacity=250_000)
    one, two, three = (library_of({f"{n}.txt": f"word {n}" for n in range(size)}, None, indexes) for size in (1, 2, 3))
    for library in (one, two, one, three, one, two):
        await found(library, "word")
    indexes.close()
    await found(two, "word")
    assert builds == [1, 2, 3, 2, 2]


async def test_ties_do_not_depend_on_the_order_of_the_sources():
    files = {f"{n}.txt": f"word {n}" for n in range(80)}
    assert await found(library_of(files), "word") == await found(library_of(dict(reversed(files.items()))), "word")


async def test_search_shows_where_each_passage_is_and_where_to_read_on():
    call = call_with({"a.pdf": pdf("Apples", "Pears")})
    assert await search_sources.run({"query": "pears"}, call) == "Source: a.pdf (page 2; start=8)\nPears"
    read = await read_source.run({"source": "A.pdf", "start": 8}, call)
    assert read == "Source: a.pdf (page 2)\nPears\n\n(End of the source.)"
    assert "The sources are: a.pdf" in await search_sources.run({"query": "figs"}, call)


async def test_search_shows_only_whole_passages():
    call = call_with({f"{n}.txt": f"{'word ' * 50}end{n}" for n in range(9)}, max_chars=700)
    shown = await search_sources.run({"query": "word", "limit": 1000}, call)
    assert (shown.count("Source:"), shown.count("end")) == (2, 2)


async def test_a_long_source_is_read_in_parts_that_fit():
    lines = [f"Line {n} of the log." for n in range(200)]
    call, read, start = call_with({"log.txt": "\n".join(lines)}, max_chars=1000), [], ["0"]
    while start:
        part = await read_source.run({"source": "log.txt", "start": int(start[0])}, call)
        assert len(part) <= 1000
        assert part.startswith(f"Source: log.txt (line {len(read) + 1}")
        read += part.split("\n")[1:-2]
        start = re.findall(r"start=(\d+)", part)
    assert read == lines


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        (FILES, {"source": "prot.txt"}, "Nearest: port.txt"),
        (FILES, {"source": "port.txt", "start": -1}, "start must be from 0 to 58"),
        ({}, {"source": "port.txt"}, "no sources"),
    ],
)
async def test_a_wrong_read_says_what_would_work(files, arguments, message):
    with pytest.raises(ToolError, match=message):
        await read_source.run(arguments, call_with(files))

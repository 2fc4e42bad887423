import asyncio
import os

import pytest

from roundtable.domain.errors import InvalidInputError, StorageError, TooLargeError
from roundtable.tools.protocol import ToolError
from roundtable.tools.sources import gather as gathering
from roundtable.tools.sources import limits
from roundtable.tools.sources.gather import gather
from tests.tools.test_sources_samples import SCAN, MemorySourceStore, pdf


async def download(url):
    if url.endswith("gone"):
        raise ToolError("The server answered 404.")
    return b"a;b\n1;2", "text/csv"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def store():
    return MemorySourceStore()


@pytest.fixture
def extracted(monkeypatch):
    names, extract = [], gathering.read_document
    monkeypatch.setattr(gathering, "read_document", lambda *given: names.append(given[1]) or extract(*given))
    return names


async def test_files_folders_and_urls_get_their_ids(tmp_path, store):
    write(tmp_path, {"d/z.md": "z", "d/sub/a.txt": "a", "d/.env": "key", "d/.git/x": "x", "one.txt": "1"})
    gathered = await gather([tmp_path / "d", str(tmp_path / "one.txt"), "https://example.org/t"], store, download)
    texts = [(source, store.documents[digest].text) for source, digest in gathered.documents.items()]
    assert texts == [
        ("sub/a.txt", "a"),
        ("z.md", "z"),
        ("one.txt", "1"),
        ("https://example.org/t", "a | b\na: 1 | b: 2"),
    ]
    assert gathered.warnings == []


async def test_different_files_with_one_name_all_stay_reachable(tmp_path, store):
    files = {"a/n.txt": "1", "b/n.txt": "2", "c/b/n.txt": "3", "copy/n.txt": "1"}
    write(tmp_path, files)
    gathered = await gather([tmp_path / name for name in files], store, download)
    texts = {source: store.documents[digest].text for source, digest in gathered.documents.items()}
    assert texts == {"n.txt": "1", "b/n.txt": "2", "n.txt (2)": "3"}


@pytest.mark.parametrize("source", ["no-such-report.pdf", "", "nul\0.txt", "ftp://example.org/a"])
async def test_a_path_that_does_not_exist_is_refused_by_name(source, store):
    with pytest.raises(InvalidInputError, match=f"'{source[:3]}.*' does not exist"):
        await gather([source], store, download)


async def test_what_cannot_be_read_is_named_and_the_rest_is_kept(tmp_path, store, without_ocr):
    write(tmp_path, {"d/good.txt": "fine", "d/empty.txt": "", "d/scan.pdf": pdf(SCAN), "private.txt": "secret"})
    os.mkfifo(tmp_path / "d/pipe")
    (tmp_path / "bare").mkdir()
    for name, target in {
        "loop": "loop",
        "again": ".",
        "out.txt": "../private.txt",
        "in.txt": "good.txt",
    }.items():
        (tmp_path / "d" / name).symlink_to(target)
    gathered = await gather([tmp_path / "d", tmp_path / "bare", "http://example.org/gone"], store, download)
    assert list(gathered.documents) == ["good.txt", "in.txt"]
    expected = [
        ("empty.txt", "empty"),
        ("loop", "cannot be opened"),
        ("out.txt", "leaves the folder"),
        ("pipe", "not a regular file"),
        ("scan.pdf", "scanned"),
        ("bare", "no files"),
        ("http://example.org/gone", "404"),
    ]
    for warning, (name, reason) in zip(gathered.warnings, expected, strict=True):
        assert reason in warning.partition(f"{name}' was left out")[2]


async def test_warnings_are_bounded(tmp_path, store):
    write(tmp_path, {f"{n}.txt": "" for n in range(50)})
    warnings = (await gather([tmp_path], store, download)).warnings
    assert warnings[limits.WARNINGS :] == ["30 more sources were left out or only partly read."]


async def test_content_is_extracted_once_and_its_warning_is_repeated(tmp_path, store, extracted, without_ocr):
    content = pdf("Some text", SCAN)
    write(tmp_path, {"a.pdf": content, "b.pdf": content})
    launches = await asyncio.gather(*(gather([tmp_path], store, download) for _ in range(5)))
    later = await gather([tmp_path], store, download)
    assert (len(extracted), store.puts) == (1, 1)
    assert launches == [later] * 5
    assert later.warnings[1] == (
        "In the source 'b.pdf', some pages seem to be scanned, and without the 'ocr' extra their text is missing: "
        "page 2."
    )


async def test_a_bad_file_is_tried_once_for_a_batch(tmp_path, store, extracted, without_ocr):
    write(tmp_path, {"bad.pdf": f"%PDF-1.4 {tmp_path}"})
    first, second = [await gather([tmp_path], store, download) for _ in range(2)]
    assert extracted == ["bad.pdf"]
    assert first.warnings == second.warnings != []


@pytest.mark.parametrize("limit", ["domain.limits.SOURCE_FILES", "tools.sources.limits.TOTAL_BYTES"])
async def test_too_much_in_all_is_refused(tmp_path, store, monkeypatch, limit):
    write(tmp_path, {"a": "1", "b": "2", "c": "3"})
    monkeypatch.setattr(f"roundtable.{limit}", 2)
    with pytest.raises(TooLargeError):
        await gather([tmp_path], store, download)


async def test_a_failing_shelf_is_an_error_and_not_a_warning(store):
    async def put(document):
        raise StorageError("The disk is full.")

    store.put = put
    with pytest.raises(StorageError):
        await gather(["https://example.org/t"], store, download)


@pytest.mark.parametrize("login", ["ann:sesame", "sesame", "ann:ses@me", "ann:ses/ame"])
async def test_a_login_in_a_url_is_not_kept(store, login):
    gathered = await gather([f"https://{login}@example.org/t", "https://example.org:8/@ann"], store, download)
    assert list(gathered.documents) == ["https://example.org:8/@ann"]
    assert gathered.warnings == [
        "The source 'https://example.org/t' was left out: a URL with a login in it cannot be fetched."
    ]


async def test_a_malformed_url_is_a_warning(store):
    gathered = await gather(["http://["], store, download)
    assert gathered.warnings == ["The source 'http://[' was left out: it is not a valid URL."]

"""How long sources take to index, and hostile files to be refused.

    python scripts/benchmarks/indexing.py

Needs the `documents` extra and the test dependencies. The exit status is 1 if a target is missed.
"""

import asyncio
import io
import os
import random
import statistics
import string
import sys
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise, repeat
from pathlib import Path

import openpyxl
from fpdf import FPDF
from memory_store import MemorySourceStore

from roundtable.tools.sources.gather import gather
from roundtable.tools.sources.run_sources import RunSources, SourceCache

PAGES_PER_FILE = 100
REPEATS = 3


async def no_download(url: str) -> tuple[bytes, str | None]:
    raise AssertionError(f"Only files are measured, not {url}.")


def pages(count: int, chinese: bool = False) -> Iterator[str]:
    """500 made-up words each, whose frequencies follow Zipf's law."""
    chance = random.Random(0)
    letters = [chr(0x4E00 + n) for n in range(3000)] if chinese else string.ascii_lowercase
    lengths, space, stop = ((1, 3), "", "。") if chinese else ((2, 8), " ", ". ")
    words = ["".join(chance.choices(letters, k=chance.randint(*lengths))) for _ in range(50_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for _ in range(count):
        sentences = [space.join(chance.choices(words, cum_weights=weights, k=20)) + stop for _ in range(25)]
        yield "\n\n".join("".join(sentences[start : start + 5]) for start in range(0, 25, 5))


def write_text(path: Path, texts: list[str]) -> None:
    path.with_suffix(".txt").write_text("\n\n".join(texts), encoding="utf-8")


def write_pdf(path: Path, texts: list[str]) -> None:
    file = FPDF()
    file.set_font("helvetica", size=9)
    for text in texts:
        file.add_page()
        words = text.split()
        for line, start in enumerate(range(0, len(words), 12)):
            file.text(10, 10 + 5 * line, " ".join(words[start : start + 12]))
    file.output(path.with_suffix(".pdf"))


async def time_sources(folder: str, texts: list[str]) -> list[float]:
    """Seconds to the first result, and then for a short query, a very long one and a quote."""
    store, task, marks = MemorySourceStore(), "".join(texts)[:1_000_000], [time.perf_counter()]
    sources = RunSources(store, SourceCache(), (await gather([folder], store, no_download)).documents)
    for query in (texts[0][:60], texts[-1][:60], task):
        assert await sources.search(query, 5)
        marks.append(time.perf_counter())
    assert (await sources.citations(f'[{sources.ids[0]}: "{texts[50].splitlines()[0]}"]'))[0].verified
    marks.append(time.perf_counter())
    return [later - earlier for earlier, later in pairwise(marks)]


def index(label: str, texts: list[str], write: Callable[[Path, list[str]], None]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, len(texts), PAGES_PER_FILE):
            write(Path(folder, f"{start:05}"), texts[start : start + PAGES_PER_FILE])
        trials = [asyncio.run(time_sources(folder, texts)) for _ in range(REPEATS)]
    first, short, long, quote = map(statistics.median, zip(*trials, strict=True))
    print(
        f"{label:13}{len(texts):6} pages, {sum(map(len, texts)) / 1e6:4.1f}M characters: {first:5.2f} s; "
        f"search {short * 1000:.0f} ms, long search {long * 1000:.0f} ms, quote {quote * 1000:.0f} ms"
    )
    return first


def archive(path: Path, part: str, chunks: Iterable[bytes]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file, file.open(part, "w") as member:
        for chunk in chunks:
            member.write(chunk)


def xml_bomb(path: Path) -> None:
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    archive(path, "word/document.xml", [f'<!DOCTYPE d [<!ENTITY e0 "ha">{entities}]><d>&e9;</d>'.encode()])


def sparse_sheet(path: Path) -> None:
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)


def raw_pdf(path: Path, stream: bytes, page_count: int) -> None:
    """Every page draws the same stream."""
    packed = zlib.compress(stream)
    kids = b" ".join(b"%d 0 R" % (4 + n) for n in range(page_count))
    page = b"<</Type/Page/Parent 2 0 R/Contents 3 0 R/Resources<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (page_count, kids),
        b"<</Filter/FlateDecode/Length %d>>\nstream\n%s\nendstream" % (len(packed), packed),
        *repeat(page, page_count),
    ]
    file, table = io.BytesIO(), b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    file.write(b"%PDF-1.4\n")
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % file.tell()
        file.write(b"%d 0 obj\n%s\nendobj\n" % (number, body))
    file.write(table + b"trailer\n<</Root 1 0 R/Size %d>>\nstartxref\n%d\n%%%%EOF" % (len(objects) + 1, file.tell()))
    path.write_bytes(file.getvalue())


def huge_file(path: Path) -> None:
    with path.open("wb") as file:
        file.truncate(10**10)


HOSTILE: dict[str, Callable[[Path], object]] = {
    "10-GB.txt": huge_file,
    "binary.txt": lambda path: path.write_bytes(random.Random(0).randbytes(40_000_000)),
    "one-line.txt": lambda path: path.write_bytes(b"a" * 9_000_000),
    "too-long.csv": lambda path: path.write_bytes(b"1,2\n" * 10_000_000),
    "pipe.txt": os.mkfifo,
    "link-loop.txt": lambda path: path.symlink_to(path),
    "zip-bomb.docx": lambda path: archive(path, "word/document.xml", repeat(b" " * 1_000_000, 1000)),
    "xml-bomb.docx": xml_bomb,
    "swelling.docx": lambda path: archive(path, "word/document.xml", [b"<d>", b"<p/>" * 45_000_000, b"</d>"]),
    "sparse.xlsx": sparse_sheet,
    "stream-bomb.pdf": lambda path: raw_pdf(path, b" " * 200_000_000, 1),
    "endless.pdf": lambda path: raw_pdf(path, b"q Q " * 400_000, 100),
}


def refuse(name: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        HOSTILE[name](Path(folder, name))
        start = time.perf_counter()
        gathered = asyncio.run(gather([folder], MemorySourceStore(), no_download))
        print(f"{time.perf_counter() - start:7.3f} s  {' '.join(gathered.warnings) or f'{name} was read'}")
    return not gathered.documents


def main() -> int:
    met = True
    for label, chinese in (("text", False), ("Chinese text", True)):
        small, large = (index(label, list(pages(count, chinese)), write_text) for count in (1_000, 10_000))
        print(f"  ten times the pages took {large / small:.1f} times as long")
        met &= small < 10 and large / small < 15
    met &= index("PDF", list(pages(1_000)), write_pdf) < 10
    for name in HOSTILE:
        met &= refuse(name)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())

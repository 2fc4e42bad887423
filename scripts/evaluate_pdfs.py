"""Measure how many true quotes from real PDFs verify, how many false ones do, and how long reading takes.

    python scripts/evaluate_pdfs.py FILE.pdf... [--misses]

The true quotes are sentences as Poppler's pdftotext reads them, which shares no code with the reader under test.
A false quote is such a sentence with one change, unless pdftotext finds that in the file too.
"""

import argparse
import io
import random
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pypdf import PdfReader

from roundtable.tools.sources.matching import QuoteMatcher
from roundtable.tools.sources.readers.pdf.document import read

QUOTES_PER_FILE = 400
# A capital, 8 to 40 words without the marks of code or of a table of contents, and a full stop.
SENTENCE = re.compile(r"(?:^|(?<=[a-z]\. ))[A-Z][a-z]*(?: [^\s{}<>=|\\#]*[^\s.{}<>=|\\#]){7,39}\.(?= [A-Z]|$)")
# Where pdftotext does not give what the page shows: a footnote's mark glued to a word, or a glyph that it cannot name.
MISREAD = re.compile(r"[A-Za-z)’][.,]?\d{1,2} |[\x00-\x1f\x80-\x9f\u0300-\u036f]")


def sentences(text: str) -> list[str]:
    """The sentences that lie within one paragraph and are mostly words."""
    paragraphs = (" ".join(block.split()) for block in re.split(r"\n\n|\f", text))
    found = (sentence for paragraph in paragraphs for sentence in SENTENCE.findall(paragraph))
    prose = (it for it in found if sum(map(str.isalpha, it)) > 0.6 * len(it))
    return list(dict.fromkeys(it for it in prose if not MISREAD.search(it)))


def changed(sentence: str, chance: random.Random) -> Iterator[str]:
    words = sentence.split()
    at = chance.choice([at for at, word in enumerate(words[1:-1], 1) if word.isalpha()] or [1])
    yield " ".join([*words[:at], *words[at + 1 :]])
    yield " ".join([*words[:at], "never", *words[at + 1 :]])
    yield " ".join([*words[:at], "not", *words[at:]])
    if numbers := list(re.finditer(r"\d+", sentence)):
        number = chance.choice(numbers)
        for other in (int(number[0]) + 1, number[0] + "0"):
            yield f"{sentence[: number.start()]}{other}{sentence[number.end() :]}"
        if len(number[0]) > 1:
            yield sentence[: number.end() - 1]


def letters(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])


def measure(path: Path, *, show_misses: bool) -> Counter[str]:
    content = path.read_bytes()
    reference = subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True).stdout
    chance = random.Random(path.name)
    true = sentences(reference)
    true = chance.sample(true, min(len(true), QUOTES_PER_FILE))
    known = letters(reference)
    false = [quote for sentence in true for quote in changed(sentence, chance) if letters(quote) not in known]

    began = time.process_time()
    extracted = read(content, None)
    between = time.process_time()
    pages = [page.extract_text() for page in PdfReader(io.BytesIO(content)).pages]
    ended = time.process_time()

    counts = Counter({"pages": len(pages), "true": len(true), "false": len(false)})
    ours = QuoteMatcher(extracted.text, extracted.layout["margins"])
    for reader, matcher in (("ours", ours), ("pypdf", QuoteMatcher("\n\n".join(pages)))):
        missed = [quote for quote in true if not matcher.span(quote)]
        passed = [quote for quote in false if matcher.span(quote)]
        counts.update({f"{reader} missed": len(missed), f"{reader} passed": len(passed)})
        if show_misses and reader == "ours":
            print(*(f"  missed: {it}" for it in missed), *(f"  passed: {it}" for it in passed), sep="\n")
    counts.update({"ours ms": round(1000 * (between - began)), "pypdf ms": round(1000 * (ended - between))})
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--misses", action="store_true", help="print each quote that got the wrong verdict")
    arguments = parser.parse_args()
    total = Counter[str]()
    for path in arguments.files:
        counts = measure(path, show_misses=arguments.misses)
        total.update(counts)
        print(path.name, dict(counts))
    for reader in ("ours", "pypdf"):
        verified = total["true"] - total[f"{reader} missed"]
        print(
            f"{reader}: {verified:,} of {total['true']:,} true quotes ({verified / total['true']:.2%}) and "
            f"{total[f'{reader} passed']} of {total['false']:,} false ones verify; "
            f"{total['pages']:,} pages in {total[f'{reader} ms'] / 1000:.1f} s of CPU"
        )


if __name__ == "__main__":
    main()

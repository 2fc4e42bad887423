"""Measure source search and the quote check on XQuAD (Artetxe, Ruder and Yogatama, 2019; CC BY-SA 4.0).

    python scripts/evaluate_sources.py --data FOLDER

The folder holds xquad.en.json and xquad.zh.json. The exit status is 1 if a target is missed.
"""

import argparse
import asyncio
import json
import random
import re
import sys
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.memory_store import MemorySourceStore

from roundtable.tools.sources.gather import gather
from roundtable.tools.sources.run_sources import RunSources, SourceCache

SEARCH = "right passage in the top 5"
WORDS = {"en": r"[A-Za-z]{3,}", "zh": r"[\u4e00-\u9fff]"}
SENTENCE_END = re.compile(r"[.!?]\s+|[。！？]|\n+|\Z")


async def no_download(url: str) -> tuple[bytes, str | None]:
    raise AssertionError(f"Only files are measured, not {url}.")


@dataclass(frozen=True)
class Question:
    text: str
    source: str
    article: str
    start: int
    end: int

    @property
    def answer(self) -> str:
        return self.article[self.start : self.end]

    @property
    def cuts_a_number(self) -> bool:
        """One English answer ends in "2,70" where the article has "2,700,000". That is no true quote."""
        return self.article[self.end - 1 : self.end + 1].isdecimal()

    @property
    def sentence(self) -> str:
        """The sentence or sentences that hold the answer."""
        ends = [0, *(found.end() for found in SENTENCE_END.finditer(self.article))]
        start, end = max(at for at in ends if at <= self.start), min(at for at in ends if at >= self.end)
        return self.article[start:end].strip()


def write_articles(data: Path, folder: Path) -> Iterator[Question]:
    for number, entry in enumerate(json.loads(data.read_text(encoding="utf-8"))["data"]):
        # XQuAD has stray byte order marks, which at the start of a file would shift every offset.
        contexts = [paragraph["context"].replace("\ufeff", " ") for paragraph in entry["paragraphs"]]
        source, article, offset = f"{number}.txt", "\n\n".join(contexts), 0
        (folder / source).write_text(article, encoding="utf-8")
        for paragraph in entry["paragraphs"]:
            for asked in paragraph["qas"]:
                start = offset + asked["answers"][0]["answer_start"]
                yield Question(asked["question"], source, article, start, start + len(asked["answers"][0]["text"]))
            offset += len(paragraph["context"]) + 2


def true_quotes(question: Question) -> Iterator[tuple[str, str]]:
    sentence = question.sentence
    yield "sentence", sentence
    if not question.cuts_a_number:
        yield "answer alone", question.answer
    wrapped = textwrap.fill(sentence, 40, break_long_words=False, break_on_hyphens=False)
    yield "sentence, retyped", wrapped.upper().translate(str.maketrans("'–，（）“”", '’-,()""'))


def false_quotes(question: Question, words: str, chance: random.Random) -> Iterator[tuple[str, str]]:
    sentence = question.sentence
    if question.cuts_a_number:
        yield "answer that cuts a number", question.answer
    if found := list(re.finditer(words, sentence)):
        word = chance.choice(found)
        others = sorted({other for other in re.findall(words, question.article) if other.lower() != word[0].lower()})
        yield "word changed", sentence[: word.start()] + chance.choice(others) + sentence[word.end() :]
    if len(found) > 4:
        word = chance.choice(found[2:-2])
        yield "word dropped", sentence[: word.start()] + sentence[word.end() :]
    for number in re.finditer(r"[0-9]+", sentence):
        before, after = sentence[: number.start()], sentence[number.end() :]
        yield "number changed", f"{before}{int(number[0]) + 1}{after}"
        if len(number[0]) > 1 and len(after) > 10:
            yield "first digit cut off", number[0][1:] + after
        if len(number[0]) > 1 and len(before) > 10:
            yield "last digit cut off", before + number[0][:-1]


async def verifies(library: RunSources, source: str, quote: str) -> bool:
    citations = await library.citations(f'It says so [{source}: "{quote}"].')
    return bool(citations) and all(citation.verified for citation in citations)


async def evaluate(data: Path, language: str) -> dict[str, list[bool]]:
    store, chance, outcomes = MemorySourceStore(), random.Random(0), defaultdict[str, list[bool]](list)
    with tempfile.TemporaryDirectory() as folder:
        questions = list(write_articles(data / f"xquad.{language}.json", Path(folder)))
        library = RunSources(store, SourceCache(), (await gather([folder], store, no_download)).documents)
    for question in questions:
        right = [
            found.source == question.source
            and found.start <= question.start < question.end <= found.start + len(found.text)
            for found in await library.search(question.text, 5)
        ]
        outcomes[SEARCH].append(any(right))
        outcomes["right passage first"].append(any(right[:1]))
    for question in questions:
        checks = [(f"verified: {kind}", quote, True) for kind, quote in true_quotes(question)]
        checks += [
            (f"refused: {kind}", quote, False) for kind, quote in false_quotes(question, WORDS[language], chance)
        ]
        for measure, quote, expected in checks:
            outcomes[measure].append(await verifies(library, question.source, quote) == expected)
            if not outcomes[measure][-1]:
                print(f"{language} {question.source} not {measure}: {quote}", file=sys.stderr)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    data, missed = parser.parse_args().data, False
    for language in WORDS:
        for measure, outcomes in asyncio.run(evaluate(data, language)).items():
            share = sum(outcomes) / len(outcomes)
            short = share < {SEARCH: 0.95, "right passage first": 0}.get(measure, 1)
            missed |= short
            print(f"{language}  {measure:35} {sum(outcomes):4}/{len(outcomes):<4} {share:7.1%}{'  MISSED' * short}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

"""A sitting of `roundtable review`: one row after another, and a key for each."""

import secrets
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from roundtable.cli import keyboard
from roundtable.cli.dialogues import advise, show_problem, typed
from roundtable.cli.opening import AnyRoundtable
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.reviews import keys, numbered_fields, numbered_verdicts, row_to_review
from roundtable.domain.batches import ReviewQueue
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import Result, ReviewOrder, Run
from roundtable.domain.text import typed_value
from roundtable.report import wording

_AT_A_TIME = 10
_DIGITS = "123456789"
_OTHER_KEYS = [("a", "add a note"), ("w", "whole text"), ("s", "skip"), ("u", "undo"), ("q", "quit")]


@dataclass(slots=True)
class _Draft:
    """What the reviewer has said about the row on the screen."""

    run: Run
    result: Result
    verdicts: list[str]
    data: dict[str, Any] = field(default_factory=dict)
    note: str | None = None

    @property
    def fields(self) -> dict[str, Any]:
        data = self.result.data if isinstance(self.result.data, dict) else {}
        return dict.fromkeys(self.result.fields) | data | self.data


class ReviewSitting:
    def __init__(self, rt: AnyRoundtable, batch: str, order: ReviewOrder, limit: int | None, out: Output) -> None:
        self._rt = rt
        self._batch = batch
        self._order = order
        self._limit = limit
        self._out = out
        self._reviewer = secrets.token_hex(8)
        self._waiting: deque[Run] = deque()
        self._choices: list[str] = []
        self._left = 0
        # Each row that the reviewer is through with, and "confirmed", "corrected" or "skipped".
        self._done: list[tuple[Run, str]] = []

    @property
    def counts(self) -> Counter[str]:
        return Counter(outcome for _, outcome in self._done)

    async def run(self) -> None:
        """Go on until the rows or the limit run out. Raises EOFError if the reviewer quits."""
        while self._reviewed != self._limit and (self._waiting or await self._fetch()):
            await self._review(self._waiting[0])

    async def release(self) -> ReviewQueue:
        """Leave the rows that were not reached to other reviewers."""
        return await self._ask_for(0)

    @property
    def _reviewed(self) -> int:
        return len(self._done) - self.counts["skipped"]

    async def _ask_for(self, limit: int) -> ReviewQueue:
        skip = [run.id for run, outcome in self._done if outcome == "skipped"]
        return await self._rt.to_review(self._batch, order=self._order, limit=limit, reviewer=self._reviewer, skip=skip)

    async def _fetch(self) -> bool:
        queue = await self._ask_for(_AT_A_TIME)
        self._waiting.extend(queue.runs)
        self._choices = queue.choices
        self._left = queue.left + self._reviewed
        return bool(queue.runs)

    async def _review(self, run: Run) -> None:
        result = run.result
        assert result
        voted = result.tally.positions if result.tally and not result.fields else ()
        draft = _Draft(run, result, list(self._choices or voted)[: len(_DIGITS)])
        self._show(draft, whole=False)
        while True:
            try:
                if await self._act(draft, await self._key(draft)):
                    return
            except (InvalidInputError, ConflictError) as error:
                show_problem(self._out, error.message)

    def _show(self, draft: _Draft, *, whole: bool) -> None:
        total = self._left if self._limit is None else min(self._limit, self._left)
        progress = f"{self._batch} · {self._reviewed + 1:,} of {total:,}"
        self._out.inform(*row_to_review(draft.run, draft.result, progress, whole=whole))

    async def _key(self, draft: _Draft) -> str:
        has_verdict = not draft.result.fields
        own = [("y", "save" if draft.data else "confirm"), *([("c", "type the verdict")] if has_verdict else [])]
        own += [("f", "correct a field")] if draft.fields else []
        verdicts = [numbered_verdicts(draft.verdicts)] if draft.verdicts else []
        with keyboard.single_keys():
            self._out.inform("", *(verdicts or numbered_fields(draft.fields, list(draft.data))))
            self._out.inform(keys([*own, *_OTHER_KEYS]))
            while (key := await keyboard.read_key()) not in {*_DIGITS, *dict([*own, *_OTHER_KEYS])}:
                pass
        return key

    async def _act(self, draft: _Draft, key: str) -> bool:
        """Do what the key says. True if that takes the row off the screen."""
        numbered = dict(zip(_DIGITS, draft.verdicts or draft.fields, strict=False))
        match key:
            case "y":
                return await self._save(draft, None)
            case "c":
                return bool(verdict := await self._line("Type the right verdict")) and await self._save(draft, verdict)
            case "s":
                return self._finish("skipped")
            case "u":
                return await self._undo(draft)
            case "q":
                raise EOFError
            case "w":
                self._show(draft, whole=True)
            case "a":
                draft.note = await self._line("Type a note")
            case _ if draft.verdicts and key in numbered:
                return await self._save(draft, numbered[key])
            case _:
                await self._correct_field(draft, numbered.get(key))
        return False

    async def _correct_field(self, draft: _Draft, name: str | None) -> None:
        if name is None and draft.fields:
            said = await self._line(f"Type one of: {', '.join(draft.fields)}")
            name = {str(number): one for number, one in enumerate(draft.fields, 1)}.get(said, said)
        if name in draft.fields and (text := await self._line(f'Type the right {name}, or "not reported"')):
            draft.data[name] = typed_value(text)

    async def _line(self, advice: str) -> str:
        advise(self._out, f"{advice}. Enter alone goes back.")
        return await typed(self._out)

    async def _save(self, draft: _Draft, verdict: str | None) -> bool:
        run = await self._rt.review(draft.run.id, verdict=verdict, data=draft.data or None, note=draft.note)
        assert run.review
        self._out.inform(styled(wording.review_outcome(run.review), style="green"))
        return self._finish(run.review.status)

    def _finish(self, outcome: str) -> bool:
        self._done.append((self._waiting.popleft(), outcome))
        return True

    async def _undo(self, draft: _Draft) -> bool:
        if draft.data:
            draft.data.clear()
            return False
        if not self._done:
            raise InvalidInputError("There is nothing to undo in this sitting.")
        run, outcome = self._done.pop()
        if outcome != "skipped":
            await self._rt.undo_review(run.id)
        # Asking again gives it back under its order, whichever handful it came with.
        self._waiting.clear()
        await self._fetch()
        self._waiting = deque(sorted(self._waiting, key=lambda other: other.id != run.id))
        return True

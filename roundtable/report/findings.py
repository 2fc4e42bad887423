"""What a comparison shows, in plain words and with no more certainty than it has."""

from collections.abc import Iterator
from dataclasses import dataclass

from roundtable.domain.text import counted, excerpt
from roundtable.report.scoring import SIGNIFICANCE, Comparison, PairedScore
from roundtable.report.wording import cost, p_value, percent, some

# Below this, an accuracy near 50% is uncertain by ten points or more either way.
_FEW_ROWS = 100


@dataclass(frozen=True, slots=True)
class Findings:
    headline: str
    evidence: list[str]
    # How the rows were counted, and which were not.
    method: list[str]


def findings_of(comparison: Comparison) -> Findings:
    left_out = list(_left_out(comparison))
    if not comparison.seats:
        return Findings("Nothing to compare: the seats have answered no row that can be scored.", [], left_out)
    name, best = _best_seat(comparison)
    evidence = [
        _against_seat(name, best),
        *_saving(comparison.panel, name, best),
        _against_vote(comparison.first_vote),
        *_doubts(comparison),
    ]
    return Findings(_headline(comparison, name, best), evidence, [*_method(comparison), *left_out])


def _is_beaten(score: PairedScore) -> bool:
    return score.lead < 0 and score.p < SIGNIFICANCE


def _best_seat(comparison: Comparison) -> tuple[str, PairedScore]:
    """The seat with the best claim to replace the panel. One that seldom sat may just have been lucky."""

    def claim(item: tuple[str, PairedScore]) -> tuple[bool, bool, float]:
        seat = item[1]
        return not _is_beaten(seat), 2 * seat.total >= comparison.panel.total, seat.lead / seat.total

    return max(comparison.seats.items(), key=claim)


def _headline(comparison: Comparison, name: str, best: PairedScore) -> str:
    # Beating every seat takes a win in each test, so only the claim for one picked seat needs correcting.
    if _is_beaten(best):
        return "The panel does better than every seat alone."
    where = "" if best.total == comparison.panel.total else f" on the {counted(best.total, 'row')} that it answered"
    if best.lead < 0:
        return f"The panel is ahead of {name} alone{where}, but the lead may be chance."
    if best.lead > 0 and best.p * len(comparison.seats) < SIGNIFICANCE:
        return f"One seat does better than the panel{where}: {name}."
    return f"One seat does as well as the panel{where}: {name}."


def _against_seat(name: str, best: PairedScore) -> str:
    scores = (
        f"Of {counted(best.total, 'row')}, {name} alone got {best.right:,} right"
        f" and the panel {best.right - best.lead:,}."
    )
    if not best.only_it and not best.only_panel:
        return f"{scores} They were right on the same rows."
    return (
        f"{scores} Only the panel was right on {best.only_panel:,}, and only {name} on {best.only_it:,} ({_p(best)})."
    )


def _against_vote(vote: PairedScore) -> str:
    if not vote.only_it and not vote.only_panel:
        return "Nothing after the first round's vote made a wrong answer right, or a right one wrong."
    weight = "more than chance explains" if vote.p < SIGNIFICANCE else "a difference that may be chance"
    return (
        f"What followed the first round's vote put {counted(vote.only_panel, 'answer')} right"
        f" and made {vote.only_it:,} wrong: {weight} ({_p(vote)})."
    )


def _saving(panel: PairedScore, name: str, best: PairedScore) -> Iterator[str]:
    if panel.usage and best.usage and best.total == panel.total and panel.usage.cost_usd:
        yield f"{name} alone cost {cost(best.usage)}, and the panel {cost(panel.usage)}."


def _p(score: PairedScore) -> str:
    value = p_value(score.p)
    return f"p {value}" if value.startswith("<") else f"p = {value}"


def _doubts(comparison: Comparison) -> Iterator[str]:
    if comparison.panel.total < _FEW_ROWS:
        yield (
            f"With only {counted(comparison.panel.total, 'row')}, a real difference can easily go unseen."
            " Score more rows before you decide."
        )
    if comparison.vote is None:
        yield (
            "The table has no vote, so answers are matched only by their wording:"
            " a right answer in other words counts as wrong."
        )


def _method(comparison: Comparison) -> Iterator[str]:
    yield (
        "Intervals are 95% Wilson intervals. A row is won if the panel got it wrong and the seat or vote right,"
        " and lost the other way round. p is from an exact McNemar test on those rows; a high p does not show"
        " that the two are equal."
    )
    if len(comparison.seats) > 1:
        yield (
            f"The best of {len(comparison.seats)} seats is picked after seeing the results, which flatters it."
            " Check it on new rows before you rely on it."
        )
    yield (
        "A seat alone is its position in the first round, where it may have had the manager's brief or, if the"
        " seats spoke in turn, earlier drafts. A tied vote goes to the seat listed first."
    )
    if abstained := [f"{name} on {seat.abstained:,}" for name, seat in comparison.seats.items() if seat.abstained]:
        yield f"A reply with no readable position counts as wrong: {some(abstained)}."
    total = comparison.panel.total
    if missed := [f"{name} on {total - seat.total:,}" for name, seat in comparison.seats.items() if seat.total < total]:
        yield f"A seat is not scored on rows where it was not asked, or failed, in the first round: {some(missed)}."


def _left_out(comparison: Comparison) -> Iterator[str]:
    direct = comparison.direct
    if direct.total:
        yield f"Left out, as answered without the seats: {counted(direct.total, 'row')}, with {direct.right:,} right."
    if comparison.failed:
        yield f"Left out for the panel and the seats alike, as failed: {counted(comparison.failed, 'row')}."
    if direct.total or comparison.failed:
        right = comparison.panel.right + direct.right
        total = comparison.panel.total + direct.total + comparison.failed
        yield (
            f"Over all ended rows, with failures as wrong, the table got {right:,} of {total:,} right"
            f" ({percent(right / total, 1)})."
        )
    if comparison.unfinished:
        yield f"Left out, as waiting, cancelled or not yet run: {counted(comparison.unfinished, 'row')}."
    if comparison.blank:
        yield f"Left out, with no expected answer: {counted(comparison.blank, 'row')}."
    if comparison.vote == "fields":
        yield "A vote on fields has no single verdict to score against one column."
    elif rows := comparison.unreadable:
        kind = {"number": "a number", "text": "a short answer"}.get(str(comparison.vote), "one of the vote's choices")
        named = [f"row {row.number} (“{excerpt(row.expected or '', 40)}”)" for row in rows]
        yield f"Left out, as the expected answer is not {kind}: {counted(len(rows), 'row')}, namely {some(named)}."

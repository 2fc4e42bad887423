"""What a calibration shows, in plain words."""

from collections.abc import Iterator

from roundtable.domain.calibration import VERDICT, Acceptance, Calibration, Measured
from roundtable.domain.text import counted

# A best share of the rows that is smaller than this says little.
_TELLING_ROWS = 30


def findings_of(calibration: Calibration, *, random_labels: int) -> list[str]:
    return [
        _acceptance(calibration, random_labels),
        _accuracy(calibration),
        *_recall(calibration.measured),
        *_seats(calibration),
        *_sparing(calibration),
    ]


def _acceptance(calibration: Calibration, random_labels: int) -> str:
    acceptance = calibration.acceptance
    if acceptance.threshold is not None:
        return f"{acceptance.share:.0%} of rows accepted; {promise_of(calibration)}."
    wanted = counted(acceptance.labels_needed or 0, "more label")
    if not random_labels:
        return (
            "Nothing can be accepted: only a random sample supports a guarantee, and no row of one is fully labelled. "
            f"It takes at least {wanted}, from a random sample."
        )
    promise = promise_of(calibration, "the accepted rows")
    return (
        f"Nothing can be accepted: {counted(random_labels, 'label')} cannot show that {promise}. "
        f"About {wanted} would be needed{_doubt(calibration)}."
    )


def promise_of(calibration: Calibration, rows: str = "those") -> str:
    """What the calibration promises of the rows that it accepts, as part of a sentence."""
    promise = (
        f"with {_exact(1 - calibration.risk)} confidence at least {_exact(calibration.accuracy)} of {rows} are right"
    )
    for label, recall in calibration.recall.items():
        promise += f", and at least {_exact(recall)} of the true '{label}' rows get that verdict or go to review"
    return promise


def _doubt(calibration: Calibration) -> str:
    """Why more labels may not help, if no part of the rows was right often enough."""
    measured = calibration.measured
    telling = [point for point in measured.curve if point.share * measured.labels >= _TELLING_ROWS]
    best = max(telling or measured.curve[-1:], key=lambda point: point.accuracy, default=None)
    if best is None or best.accuracy > calibration.accuracy:
        return ""
    return (
        f", and even those may not do: the surest {best.share:.0%} of rows were right only {best.accuracy:.0%} of "
        "the time. Ask for a lower accuracy, or seat better models"
    )


def _accuracy(calibration: Calibration) -> str:
    measured = calibration.measured
    best = max(measured.seats, key=lambda seat: measured.seats[seat].accuracy)
    what = "the time" if VERDICT in calibration.weights else "the fields"
    return (
        f"On {counted(measured.labels, 'labelled row')}, the weighed vote was right {measured.accuracy:.1%} of {what}, "
        f"a plain vote {measured.plain_accuracy:.1%}, and the best seat ({best}) {measured.seats[best].accuracy:.1%}."
    )


def _recall(measured: Measured) -> Iterator[str]:
    if measured.balanced_accuracy is not None:
        recalls = ", ".join(f"{label} {recall:.0%}" for label, recall in measured.recall.items())
        yield f"The balanced accuracy is {measured.balanced_accuracy:.1%}. The recall of each label: {recalls}."


def _seats(calibration: Calibration) -> Iterator[str]:
    seats = calibration.measured.seats
    total = sum(value.cost_usd or 0 for value in seats.values())
    is_priced = total and all(value.cost_usd is not None for value in seats.values())
    needless = [
        f"{seat} ({(value.cost_usd or 0) / total:.0%} of the seats' cost)" if is_priced else seat
        for seat, value in seats.items()
        if not value.is_needed
    ]
    if len(needless) == 1:
        yield f"The seat {needless[0]} adds nothing for its price: the others would do as well without it."
    elif needless:
        yield (
            f"Each of these seats adds nothing for its price while the others stay: {', '.join(needless)}. "
            "Drop one at a time, and calibrate again."
        )


def _sparing(calibration: Calibration) -> Iterator[str]:
    if calibration.panel.spared_seats:
        yield (
            "The pilot had stop_when_sure, so later runs must have it too, and spare seats only as the pilot did. "
            "A pilot without it shows how to spare more."
        )
    elif sparing := calibration.sparing:
        yield (
            f"Asking no more seats once a verdict is sure spares {sparing.calls_spared:.0%} of their first calls, "
            f"at an accuracy of {sparing.accuracy:.1%}, and {_accepted(sparing.acceptance)}."
        )


def _accepted(acceptance: Acceptance) -> str:
    return "no row is accepted" if acceptance.threshold is None else f"{acceptance.share:.0%} of rows are accepted"


def _exact(share: float) -> str:
    return f"{share * 100:.6g}%"

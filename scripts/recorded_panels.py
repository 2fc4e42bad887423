"""What a calibration gains on panels' recorded answers. `evaluate_panel.py --panels FOLDER` runs this.

Each JSON Lines file is a panel, with rows of the form {"gold": answer, "answers": {model: answer or null}}.
"""

import json
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from roundtable import Calibration, SyncRoundtable, Table
from roundtable.domain.calibration import VERDICT
from roundtable.fitting.acceptance import acceptance_of
from roundtable.fitting.calibration import fit_calibration
from roundtable.fitting.examples import Example, Pilot, Target
from roundtable.fitting.scoring import as_fitted, random_sample, trials_of
from roundtable.fitting.sparing import Policy, until_sure
from roundtable.fitting.weights import fit_weights
from roundtable.models import ModelRequest
from roundtable.runtime.table.panel import panel_of
from roundtable.runtime.table.resolve import resolve
from roundtable.testing import FunctionModel
from roundtable.workflow.weighing.chances import weigh
from roundtable.workflow.weighing.subjects import Votes, subjects_of

LABELS = 300
TARGET = Target(accuracy=0.8)
REVIEWED = 0.2
ROWS_RUN = 500
FOLDS = 10
REPEATS = 2
DRAWS = 200
DRAWS_WITH_SPARING = 40
_MOST_CHOICES = 10

Figures = dict[str, float]


class Outcome(NamedTuple):
    is_right: bool
    confidence: float
    is_accepted: bool
    seats_asked: int


@dataclass
class RecordedPanel:
    rows: list[dict[str, Any]]

    @classmethod
    def read(cls, path: Path) -> "RecordedPanel":
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
        # Case and spacing matter in the files, and not in a vote. So each distinct answer becomes a number.
        numbers: dict[str, str] = {}

        def spelled(answer: str) -> str:
            return numbers.setdefault(answer, str(len(numbers)))

        for row in rows:
            given = enumerate(row["answers"].values())
            row["votes"] = {f"seat{at}": spelled(answer) for at, answer in given if answer is not None}
            row["gold"] = spelled(row["gold"])
        return cls(rows)

    @cached_property
    def table(self) -> Table:
        answers = sorted({one for row in self.rows for one in (row["gold"], *row["votes"].values())})
        vote = answers if len(answers) <= _MOST_CHOICES else "number"
        seats = [{"id": f"seat{at}"} for at in range(len(self.rows[0]["answers"]))]
        return Table(model="recorded", routing=False, max_rounds=1, vote=vote, seats=seats)

    @cached_property
    def examples(self) -> list[Example]:
        return [Example({VERDICT: Votes(row["votes"], row["votes"])}, {VERDICT: row["gold"]}) for row in self.rows]

    def reply(self, request: ModelRequest) -> str:
        (number,) = set(re.findall(r"Row (\d+)\.", request.messages[-1].content))
        vote = self.rows[int(number)]["votes"].get(request.agent_id)
        return "I cannot tell." if vote is None else f"ANSWER: {vote}"

    def pilot(self, rows: Sequence[int]) -> Pilot:
        costs = dict.fromkeys(seat.id for seat in self.table.seats)
        return Pilot(subjects_of(self.table.vote, None), costs, [self.examples[at] for at in rows])

    def calibration(self, rows: Sequence[int]) -> Calibration:
        return fit_calibration(self.pilot(rows), panel_of(resolve(self.table, "recorded")), TARGET)

    def outcomes(self, calibration: Calibration, rows: Sequence[int], *, spares: bool) -> Iterator[Outcome]:
        """What runs would give, without running them."""
        subjects = subjects_of(self.table.vote, None)
        sparing = calibration.sparing if spares else None
        threshold = (sparing or calibration).acceptance.threshold
        for example in (self.examples[at] for at in rows):
            if sparing:
                stop = until_sure(subjects, Policy.of(calibration), example.votes)
                asked = len(self.table.seats) - len(stop.unasked)
                weighed = stop.weighed[VERDICT]
            else:
                asked = len(self.table.seats)
                weighed = weigh(calibration.weights[VERDICT], subjects[VERDICT], example.votes[VERDICT])
            is_accepted = threshold is not None and weighed.confidence >= threshold
            yield Outcome(weighed.winner == example.labels[VERDICT], weighed.confidence, is_accepted, asked)

    def best_seat_is_right(self, labelled: Sequence[int], rows: Sequence[int]) -> list[bool]:
        """On `rows`, for the seat that did best on the labelled ones."""

        def are_right(seat: str, among: Sequence[int]) -> list[bool]:
            return [self.rows[at]["votes"].get(seat) == self.rows[at]["gold"] for at in among]

        return are_right(max(self.table.seats, key=lambda seat: sum(are_right(seat.id, labelled))).id, rows)


def through_runs(panel: RecordedPanel, db: Path) -> Figures:
    """Run a pilot, calibrate, and run other rows with and without stop_when_sure."""
    labelled = range(LABELS)
    others = range(len(panel.rows))[LABELS:][:ROWS_RUN]
    seats = len(panel.table.seats)

    def run(name: str, rows: Sequence[int], **options: Any) -> list[dict[str, Any]]:
        tasks = [{"task": f"Row {at}.", "gold": panel.rows[at]["gold"]} for at in rows]
        rt.batch(tasks, panel.table, name=name, concurrency=64, **options)
        return list(rt.rows(name))

    def outcome(row: Mapping[str, Any]) -> Outcome:
        asked = int(row["rt_votes"].split()[-1])
        return Outcome(row["rt_verdict"] == row["gold"], row["rt_confidence"], row["rt_review"] == "accepted", asked)

    with SyncRoundtable(db, models={"recorded": FunctionModel(panel.reply)}) as rt:
        run("pilot", labelled)
        calibration = rt.calibrate("pilot", expected_column="gold", accuracy=TARGET.accuracy, risk=TARGET.risk)
        full = [outcome(row) for row in run("full", others, calibration=calibration)]
        early = [outcome(row) for row in run("early", others, calibration=calibration, stop_when_sure=True)]
    offline = panel.calibration(labelled)
    if [full, early] != [list(panel.outcomes(offline, others, spares=spares)) for spares in (False, True)]:
        raise SystemExit("Real runs differ from the fitting functions, so the draws would not stand for them.")
    return _figures(full, early, panel.best_seat_is_right(labelled, others), seats)


def cross_validated(panel: RecordedPanel, seed: int) -> Figures:
    """Score every row once, by a calibration on 300 rows from the other folds."""
    chance = random.Random(seed)
    order = chance.sample(range(len(panel.rows)), len(panel.rows))
    full: list[Outcome] = []
    early: list[Outcome] = []
    best: list[bool] = []
    for fold in range(FOLDS):
        scored = order[fold::FOLDS]
        labelled = chance.sample(sorted(set(order).difference(scored)), LABELS)
        calibration = panel.calibration(labelled)
        full += panel.outcomes(calibration, scored, spares=False)
        early += panel.outcomes(calibration, scored, spares=True)
        best += panel.best_seat_is_right(labelled, scored)
    return _figures(full, early, best, len(panel.table.seats))


def guarantee(panel: RecordedPanel) -> Figures:
    """Draw labels with replacement and score the whole file, so that the accepted rows' true accuracy is known."""
    chance = random.Random(0)
    everything = range(len(panel.rows))
    start = panel.calibration(range(LABELS))

    def accepted(*, spares: bool) -> list[bool]:
        labelled = chance.choices(everything, k=LABELS)
        calibration = panel.calibration(labelled) if spares else _with_weights_from(start, panel.pilot(labelled))
        return [one.is_right for one in panel.outcomes(calibration, everything, spares=spares) if one.is_accepted]

    figures = {}
    for name, spares, number in [("", False, DRAWS), (", sparing", True, DRAWS_WITH_SPARING)]:
        draws = [accepted(spares=spares) for _ in range(number)]
        figures[f"Rows accepted{name}"] = fmean(map(len, draws)) / len(everything)
        figures[f"Guarantee missed in {number} draws{name}"] = fmean(
            bool(rows) and fmean(rows) < TARGET.accuracy for rows in draws
        )
    return figures


def _with_weights_from(calibration: Calibration, pilot: Pilot) -> Calibration:
    """Fit only the weights and the threshold, which is a tenth of the work."""
    fit = fit_weights(pilot.subjects, pilot.examples)
    samples = (random_sample(score(fit, pilot.subjects, pilot.examples), (0, 1)) for score in (trials_of, as_fitted))
    return calibration.model_copy(update={"weights": fit.whole, "acceptance": acceptance_of(*samples, TARGET)})


def _figures(full: Sequence[Outcome], early: Sequence[Outcome], best_seat: Sequence[bool], seats: int) -> Figures:
    ranked = sorted(full, key=lambda one: one.confidence)
    accuracy = fmean(one.is_right for one in full)
    bins = np.array_split([one.confidence - one.is_right for one in ranked], 10)
    return {
        "Accuracy": accuracy,
        "Points over the best seat": accuracy - fmean(best_seat),
        "Calibration error": sum(abs(errors.sum()) for errors in bins) / len(full),
        "Accuracy after reviewing a fifth": 1
        - sum(not one.is_right for one in ranked[round(REVIEWED * len(full)) :]) / len(full),
        "Rows accepted": fmean(one.is_accepted for one in full),
        "Calls spared": 1 - fmean(one.seats_asked for one in early) / seats,
        "Points lost by sparing": accuracy - fmean(one.is_right for one in early),
    }


def evaluate(files: Sequence[Path], folder: Path) -> Iterator[str]:
    """Three tables in Markdown, each with a column for each panel and their mean."""
    panels = {path.stem: RecordedPanel.read(path) for path in files}
    yield _table("Real runs", {name: through_runs(panel, folder / f"{name}.db") for name, panel in panels.items()})
    repeats = {name: [cross_validated(panel, seed) for seed in range(REPEATS)] for name, panel in panels.items()}
    means = {name: {key: fmean(one[key] for one in own) for key in own[0]} for name, own in repeats.items()}
    yield _table("Cross-validated", means)
    yield _table("Draws of labels", {name: guarantee(panel) for name, panel in panels.items()})


def _table(title: str, panels: Mapping[str, Figures]) -> str:
    lines = [[title, *panels, "Mean"], ["---", *["---:"] * (len(panels) + 1)]]
    for figure in next(iter(panels.values())):
        values = [own[figure] for own in panels.values()]
        lines.append([figure, *(f"{100 * value:z.1f}" for value in (*values, fmean(values)))])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)

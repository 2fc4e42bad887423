"""From a pilot's votes and labels to a calibration."""

from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from roundtable.domain.calibration import Calibration, Panel
from roundtable.fitting.acceptance import acceptance_of
from roundtable.fitting.examples import Pilot, Target
from roundtable.fitting.findings import findings_of
from roundtable.fitting.measures import measure
from roundtable.fitting.scoring import as_fitted, joint_of, random_sample, trials_of
from roundtable.fitting.sparing import fit_sparing
from roundtable.fitting.weights import fit_weights


def fit_calibration(pilot: Pilot, panel: Panel, target: Target, notes: Sequence[str] = ()) -> Calibration:
    """The same pilot always gives the same calibration. `notes` end its findings."""
    # The matrices are so narrow that more threads only spin, which on a busy machine triples the time.
    with threadpool_limits(1):
        return _fit(pilot, panel, target, notes)


def _fit(pilot: Pilot, panel: Panel, target: Target, notes: Sequence[str]) -> Calibration:
    subjects = pilot.labelled_subjects
    fit = fit_weights(subjects, pilot.examples)
    trials = trials_of(fit, subjects, pilot.examples)
    joint = joint_of(trials)
    sample = random_sample(trials, joint)
    acceptance = acceptance_of(sample, random_sample(as_fitted(fit, subjects, pilot.examples), joint), target)
    calibration = Calibration(
        findings=[],
        accuracy=target.accuracy,
        risk=target.risk,
        recall={_spelled(pilot, label): recall for label, recall in target.recall.items()},
        acceptance=acceptance,
        measured=measure(pilot, fit, trials, joint),
        panel=panel,
        weights=fit.whole,
        joint=joint,
        sparing=None if panel.spared_seats else fit_sparing(pilot, fit, joint, target, acceptance),
    )
    return calibration.model_copy(update={"findings": [*findings_of(calibration, random_labels=len(sample)), *notes]})


def _spelled(pilot: Pilot, label: str) -> str:
    (subject,) = pilot.subjects.values()
    return subject.choices.get(label, label)

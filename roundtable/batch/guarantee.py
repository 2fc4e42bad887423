"""What a batch's report says of its calibration: which rows that accepted, and what it promises of them."""

from collections.abc import Mapping, Sequence

from roundtable.batch.drift import drift_warning
from roundtable.domain.flow import Definition
from roundtable.domain.runs import Run
from roundtable.domain.table import Table
from roundtable.domain.text import counted
from roundtable.fitting.findings import promise_of
from roundtable.runtime.table.panel import calibration_warnings


def about_calibration(runs: Sequence[Run], tables: Mapping[str, Definition]) -> list[str]:
    """Sentences about the rows that a calibration judged. `tables` has each run's table, by its id."""
    judged = [(run, run.result) for run in runs if run.result and run.result.accepted is not None]
    used = {id(table): table for run, _ in judged if isinstance(table := tables[run.id], Table)}.values()
    promises = {promise_of(table.calibration, "such rows") for table in used if table.calibration}
    if not promises:
        return []
    others = [run for run, result in judged if not result.accepted]
    accepted = len(judged) - len(others)
    said = f"{accepted:,} of {counted(len(judged), 'row')} accepted"
    if accepted and len(promises) == 1:
        said += f"; {promises.pop()}"
    elif accepted:
        said += ", by calibrations that promise different things"
    sentences = [f"{said}."]
    if others:
        sentences.append(f"Of the other {len(others):,}, people have reviewed {sum(bool(r.review) for r in others):,}.")
    for table in used:
        agreements = (result.agreement for run, result in judged if tables[run.id] is table)
        drift = drift_warning(table, agreements)
        sentences += filter(None, [*calibration_warnings(table), drift])
    return list(dict.fromkeys(sentences))

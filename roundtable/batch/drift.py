"""Noticing that a batch's rows are not like those that its calibration was fitted on."""

import math
from collections.abc import Iterable

from roundtable.domain.flow import Definition
from roundtable.domain.table import Table

_FEWEST_ROWS = 20
# A smaller difference does not matter, however many rows show it.
_LEAST_DIFFERENCE = 0.05
# In standard errors. Chance gives this about once in 400 batches.
_SIGNIFICANT = 3


def drift_warning(table: Definition, agreements: Iterable[object]) -> str | None:
    """A warning if the seats all agree much more or much less often than they did in the pilot."""
    are_unanimous = [agreement == 1 for agreement in agreements if agreement is not None]
    if not isinstance(table, Table) or not (calibration := table.calibration) or len(are_unanimous) < _FEWEST_ROWS:
        return None
    pilot_rows = calibration.measured.rows
    then = ((table.stop_when_sure and calibration.sparing) or calibration.measured).unanimous
    rows = len(are_unanimous)
    now = sum(are_unanimous) / rows
    pooled = (then * pilot_rows + now * rows) / (pilot_rows + rows)
    error = math.sqrt(pooled * (1 - pooled) * (1 / pilot_rows + 1 / rows))
    if abs(now - then) <= max(_LEAST_DIFFERENCE, _SIGNIFICANT * error):
        return None
    return (
        f"Agreement has drifted from the calibration's pilot: the seats all agree on {now:.0%} of these rows, and did "
        f"on {then:.0%} of the pilot's. The promised accuracy may not hold. Label a random sample, and calibrate again."
    )

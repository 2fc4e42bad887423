"""A short night of scripts/chaos in each way, and proof that its checks can fail."""

from dataclasses import replace

import pytest

from scripts.night.trial import WAYS, Night, run_night
from tests.support import processes  # noqa: F401  It says what forked processes have imported.

SHORT = Night(
    rows=12,
    faults=("kill", "quota bob", "outage ann", "limit cy"),
    spell_seconds=0.5,
    request_timeout_seconds=2,
    protocols=["chat"] * 3,
    patience=240,
)


def broken(morning, **changes):
    return {wrong.partition(":")[0] for wrong in replace(morning, **changes).violations()}


@pytest.mark.parametrize("way", WAYS)
def test_the_promises_hold_and_each_check_can_fail(way, tmp_path):
    morning = run_night(SHORT, way, tmp_path)
    # Among so few calls, a handful of lost ones is more than a twentieth.
    assert broken(morning) <= {"near_the_bill"}, morning.violations()
    assert (morning.faults["kills"], morning.faults["quotas topped up"], len(morning.sheet)) == (1, 1, SHORT.rows)

    recorded = next(reply for reply in morning.replies if reply.stamp in morning.told)
    assert "paid_once" in broken(morning, replies=[*morning.replies, recorded._replace(stamp="again")])
    assert "whole_panels" in broken(morning, sheet=[morning.sheet[0] | {"rt_votes": "2 of 3"}])
    assert broken(morning, bill=2 * morning.cap) == {"under_the_cap", "all_counted", "near_the_bill"}
    assert "no_files_left" in broken(morning, files_left=1)

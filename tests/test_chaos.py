"""A short run of scripts/chaos on each backend, and proof that its checks can fail."""

import copy

import pytest

from scripts.servers import NotInstalledError
from scripts.storm.checks import violations
from scripts.storm.trial import storm
from tests.support import processes  # noqa: F401 (It has workers fork with their imports done.)

RUNS = 10


def survived(backend, folder):
    try:
        evidence = storm(backend, folder, runs=RUNS, seed=1, patience=240)
    except NotInstalledError as error:
        pytest.skip(str(error))
    assert violations(evidence.cases, evidence.lines) == []
    figures = evidence.figures()
    assert all(figures.get(name) for name in ("kill", "long freeze", "takeovers", "calls lost in flight")), figures
    return evidence


def caught(evidence, tamper):
    """The checks that object once the first case's evidence is tampered with."""
    case, lines = copy.deepcopy(evidence.cases[0]), [line for line in evidence.lines if line.case == 0]
    tamper(case, lines)
    return {wrong.partition(":")[0] for wrong in violations([case], lines)}


def wrong_verdict(case, lines):
    case.run.result.verdict = "1001"


def unfinished(case, lines):
    case.run.result = None


def call_repeated(case, lines):
    lines.append(lines[0]._replace(stamp="unseen", token=10**6))


def ousted_owner_recorded(case, lines):
    lines.append(lines[0]._replace(stamp="late", token=0, shown=["late"]))


def paid_twice(case, lines):
    lines += [lines[0]._replace(kind="changed", place="pay")] * 2


def never_paid(case, lines):
    case.skipped.clear()
    lines[:] = [line for line in lines if (line.kind, line.place) != ("changed", "pay")]


def number_skipped(case, lines):
    case.readings[-1][-1].seq += 1


def event_rewritten(case, lines):
    case.readings[0][0].type = "run.started"


def test_the_promises_hold_on_sqlite_and_each_check_can_fail(tmp_path):
    evidence = survived("sqlite", tmp_path)
    for check, tampers in {
        "right_result": [wrong_verdict, unfinished],
        "paid_once": [call_repeated, ousted_owner_recorded],
        "changed_once": [paid_twice, never_paid],
        "no_gaps": [number_skipped, event_rewritten],
    }.items():
        for tamper in tampers:
            assert check in caught(evidence, tamper), tamper.__name__


@pytest.mark.parametrize("backend", ["postgres", "temporal"])
def test_the_promises_hold_through_a_restart_of_the_server(backend, tmp_path):
    assert survived(backend, tmp_path).faults["restart"] == 1

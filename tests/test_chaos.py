"""A short run of scripts/chaos on each backend, and proof that its checks can fail."""

import asyncio
import copy

import pytest

from roundtable import Roundtable
from scripts.storm import workload
from scripts.storm.checks import violations
from scripts.storm.trial import storm_on
from tests.support import processes
from tests.support.panel import until

RUNS = 10


def survived(db, server, folder):
    evidence = storm_on(str(db), server, folder, runs=RUNS, seed=1, patience=240)
    assert evidence.violations() == []
    figures = evidence.figures()
    assert all(figures.get(name) for name in ("kill", "long freeze", "takeovers", "calls lost in flight", "flows")), (
        figures
    )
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


def test_the_promises_hold_on_sqlite_and_each_check_can_fail(db, tmp_path):
    evidence = survived(db, None, tmp_path)
    for check, tampers in {
        "right_result": [wrong_verdict, unfinished],
        "paid_once": [call_repeated, ousted_owner_recorded],
        "changed_once": [paid_twice, never_paid],
        "no_gaps": [number_skipped, event_rewritten],
    }.items():
        for tamper in tampers:
            assert check in caught(evidence, tamper), tamper.__name__


@pytest.mark.parametrize("backend", ["postgres", "temporal"])
def test_the_promises_hold_through_a_restart_of_the_server(backend, postgres_url, request, tmp_path):
    server = request.getfixturevalue(f"{backend}_server")
    assert survived(postgres_url, server, tmp_path).faults["restart"] == 1


async def test_a_worker_that_starts_during_the_restart_joins_in_after_it(postgres_url, postgres_server, tmp_path):
    log = tmp_path / "workers.log"
    worker = processes.CONTEXT.Process(target=workload.work, args=(postgres_url, None, tmp_path), daemon=True)

    async def was_refused():
        assert worker.is_alive()
        return log.exists() and "cannot be reached" in log.read_text()

    postgres_server.stop()
    worker.start()
    try:
        try:
            await until(was_refused)
        finally:
            await asyncio.to_thread(postgres_server.start)
        async with Roundtable(postgres_url, drive=False) as rt:
            run = await rt.start(workload.TABLE, "Case 0: what is the total?")
            assert [pause.kind for pause in (await rt.wait(run.id)).pauses] == ["approval"]
    finally:
        worker.kill()
        worker.join()

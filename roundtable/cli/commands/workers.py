"""Commands for unattended work: being a worker, and looking after the queue."""

import asyncio
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter, validators

from roundtable.cli.logs import logging_to
from roundtable.cli.opening import engine_of, opened, opened_here
from roundtable.cli.options import DEFAULTS, Count, Id, Options, Out, given
from roundtable.cli.views.queue import next_steps, recovered, standing
from roundtable.domain.urls import without_password
from roundtable.telemetry.logs import logger

_SECONDS = Parameter(metavar="SECONDS", validator=validators.Number(gte=0))


async def worker(
    *,
    concurrency: Count = None,
    temporal: Annotated[str | None, Parameter(metavar="ADDRESS")] = None,
    retry_delay: Annotated[list[float] | None, _SECONDS] = None,
    max_attempts: Count = None,
    drain: Annotated[float | None, _SECONDS] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Work on queued runs, until Ctrl-C or SIGTERM.

    Args:
        concurrency: How many runs to work on at once, by default 16.
        temporal: Take the runs from the Temporal server at this host:port.
        retry_delay: The wait after a passing failure. Repeat it for later ones. By default 5, 30, then 120.
        max_attempts: Fail a run after so many attempts in a row that got nowhere, by default 4.
        drain: How long the calls in flight may go on after a signal, by default 25.
    """
    terms = given(
        concurrency=concurrency,
        temporal=temporal,
        retry_delays=retry_delay,
        max_attempts=max_attempts,
        drain_seconds=drain,
    )
    async with opened_here(options, create=True) as rt:
        with logging_to(out), suppress(asyncio.CancelledError):  # A signal is how a worker ends.
            logger.info("Taking runs from %s.", without_password(str(engine_of(rt).db)))
            await rt.work(**terms)
    out.result({"stopped": True})


async def queue(*, tenant: Id = None, options: Options = DEFAULTS, out: Out) -> None:
    """Show how many runs are queued and at work, and whether their workers are alive.

    Args:
        tenant: Only this tenant's runs.
    """
    async with opened(options, out) as rt:
        found = await rt.queue(tenant_id=tenant)
    out.result(found, standing(found))
    if steps := list(next_steps(found, options.hints)):
        out.suggest("", *steps)


async def recover(*, dry_run: bool = False, max_attempts: Count = None, options: Options = DEFAULTS, out: Out) -> None:
    """Queue the runs whose workers are dead or silent. A running worker does this by itself.

    Args:
        dry_run: List them, and change nothing.
        max_attempts: Fail a run after so many attempts in a row that got nowhere, by default 4.
    """
    async with opened_here(options) as rt:
        runs = await rt.recover(dry_run=dry_run, **given(max_attempts=max_attempts))
    out.result(runs, *recovered(runs, dry_run=dry_run))

"""One run's workflow. Running workflows are replayed against it, so a change in its steps needs `workflow.patched`."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ADVANCE = "roundtable.advance"
WAKE = "wake"
# How long Temporal waits for a silent worker, before it gives its task to another.
SILENCE_SECONDS = 10.0

# A run has its own limits on time and attempts, which the store applies.
_NO_LIMIT = timedelta(days=365)
_RETRY = RetryPolicy(maximum_interval=timedelta(seconds=10))


@dataclass(frozen=True)
class Next:
    """When to look at the run again, unless a signal comes first. With no `seconds`, only a signal will do."""

    seconds: float | None = None
    ended: bool = False


@workflow.defn(name="roundtable.run", sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, run_id: str) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self._woken = False
            then: Next = await workflow.execute_activity(
                ADVANCE,
                run_id,
                result_type=Next,
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=timedelta(seconds=SILENCE_SECONDS),
                retry_policy=_RETRY,
            )
            if self._woken or then.seconds == 0:
                continue
            if then.ended:
                return
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._woken, timeout=then.seconds)
        workflow.continue_as_new(run_id)

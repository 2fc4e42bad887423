"""The only loop: take a step, and repeat until the table waits or is done."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from roundtable.workflow.state import DONE, WAITING_INPUT, RoundtableState
from roundtable.workflow.steps import take_step
from roundtable.workflow.turns import Adapter


@dataclass(slots=True)
class Voice:
    """The executors' context: the last message, and the events that nobody has taken yet."""

    message: dict[str, Any] = field(default_factory=dict)
    _outputs: list[dict[str, Any]] = field(default_factory=list)

    async def send_message(self, message: dict[str, Any]) -> None:
        self.message = message

    async def yield_output(self, output: dict[str, Any]) -> None:
        self._outputs.append(output)

    def take_outputs(self) -> list[dict[str, Any]]:
        outputs, self._outputs = self._outputs, []
        return outputs


async def take_steps(
    adapter: Adapter, state: RoundtableState, voice: Voice, between: Callable[[], Awaitable[None]]
) -> None:
    while True:
        await take_step(adapter, state, voice)
        if state.stage in (WAITING_INPUT, DONE):
            return
        await between()

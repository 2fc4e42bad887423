"""Someone else's agent at a seat. It is called as a model is, so time limits, caps, forks and replays hold for it."""

import inspect
import math
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

import anyio.to_thread

from roundtable.domain.errors import InvalidInputError
from roundtable.models.protocol import ModelError, ModelRequest, Reply

AgentFunction = Callable[[str], Awaitable[str | Reply] | str | Reply]

# Names the turn that is being made, alike in every process, so that an agent can tell a repeat from a new request.
turn_id: ContextVar[str] = ContextVar("turn_id")
# Says whether the turn's run was cancelled. A turn also stops when its run is handed back, to be made again.
is_run_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_run_cancelled", default=bool)


class FunctionAgent:
    """A function from a prompt to text, or to a `Reply` that also says what the turn cost."""

    vision = False

    def __init__(self, name: str, function: AgentFunction) -> None:
        if not callable(function):
            raise InvalidInputError(f"agents[{name!r}] must be a function that takes a prompt and returns text.")
        self._function = function

    async def complete(self, request: ModelRequest) -> Reply:
        function = self._function
        prompt = prompt_of(request)
        reply: Awaitable[str | Reply] | str | Reply
        if inspect.iscoroutinefunction(function):
            reply = function(prompt)
        else:
            # Not in the loop's small pool, where waiting for a thread would use up the seat's time.
            unlimited = anyio.CapacityLimiter(math.inf)
            reply = await anyio.to_thread.run_sync(function, prompt, abandon_on_cancel=True, limiter=unlimited)
        if inspect.isawaitable(reply):
            reply = await reply
        if not isinstance(reply, str | Reply):
            raise ModelError(f"The agent returned {type(reply).__name__}. It must return text or a Reply.")
        return Reply(reply) if isinstance(reply, str) else reply


def prompt_of(request: ModelRequest) -> str:
    """The whole conversation as one text, since an agent has a system message of its own."""
    return "\n\n".join(
        f"You replied:\n{message.content}" if message.role == "assistant" else message.content
        for message in request.messages
    )

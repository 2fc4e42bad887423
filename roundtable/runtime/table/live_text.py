"""A turn's text, sent to its watchers as it is written. None of this is stored."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from roundtable.domain.text import clean_text
from roundtable.models.prose import settled_text
from roundtable.runtime import entries
from roundtable.runtime.execution.context import RunContext
from roundtable.telemetry.logs import logger
from roundtable.workflow.state import POSITION
from roundtable.workflow.turns import Turn
from roundtable_store.errors import LeaseLostError
from roundtable_store.ids import new_id
from roundtable_store.journal import Entry

# Finding the settled text reads the whole reply so far, so tokens go out in small batches.
_BATCH_SECONDS = 0.03


class LiveText:
    """The deltas of one message add up to the text of its `turn.completed`.

    Enter it for the turn. Nothing is sent after that, and a cancel keeps what the turn had written.
    """

    def __init__(self, run: RunContext, turn: Turn, scope: tuple[str, ...]) -> None:
        self.message_id: str | None = None
        self._run = run
        self._turn = turn
        self._scope = scope
        self._raw = self._sent = ""
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.stop()
        if isinstance(error, asyncio.CancelledError | LeaseLostError):
            self._cut_short()

    def streaming(self) -> AbstractContextManager[None]:
        """Within this, a watcher who comes late is sent the text so far."""
        return self._run.services.hub.streaming(self._run.claim.row.head.session_pk, self._repeat)

    def listen(self) -> Callable[[str], None] | None:
        is_prose = self._turn.schema is None and self._turn.stage != POSITION
        return self._receive if is_prose and self._run.events.wants_text else None

    def discard(self, reason: str | None) -> None:
        self.stop()
        self._publish("turn.discarded", {"message_id": self.message_id, "reason": reason})
        self.message_id = None
        self._raw = ""
        self._sent = ""

    def withdraw(self) -> None:
        """Take back what was sent, which is not the turn's text after all, though nothing failed."""
        if self.message_id:
            self.discard(None)
        self.stop()
        self._raw = ""

    def loading(self, model: str, step: str, done: int | None, total: int | None) -> None:
        if step == "download" and not self._run.events.is_watched:
            _mention_download(model)
        self._publish("model.loading", {"model": model, "step": step, "done": done, "total": total})

    def finish(self, text: str) -> None:
        self.stop()
        self._show(text)

    def _repeat(self) -> None:
        """Send all the text so far. Each reader drops the part that it has."""
        if self._sent:
            self._publish("turn.delta", {"message_id": self.message_id, "offset": 0, "text": self._sent})
        self._receive("")

    def _cut_short(self) -> None:
        """Keep what a turn had written when it was stopped halfway, if that was a person's doing."""
        turn = self._turn
        # A finished reply is sent whole, so watchers may have seen more than had settled.
        if text := max(self._settled(), self._sent, key=len):
            about = {"agent_id": turn.agent_id, "stage": turn.stage, "round": turn.round, "id": self.message_id}
            entry = Entry(f"{turn.key}/cut", entries.CUT, text, about | {"scope": list(self._scope)})
            self._run.journal.add_if_cancelled(entry)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _receive(self, piece: str) -> None:
        self._raw += piece
        if not self._timer and self._run.events.is_watched:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._flush)

    def _flush(self) -> None:
        self._timer = None
        if not self._sent.startswith(text := self._settled()):
            self._show(text)

    def _settled(self) -> str:
        # Half an emoji at the end waits for its other half.
        return settled_text(clean_text(self._raw)).rstrip("\ufffd")

    def _show(self, text: str) -> None:
        if not text.startswith(self._sent):
            raw = self._raw
            self.withdraw()
            self._raw = raw
        if new := text[len(self._sent) :]:
            self.message_id = self.message_id or new_id()
            self._publish("turn.delta", {"message_id": self.message_id, "offset": len(self._sent), "text": new})
            self._sent = text

    def _publish(self, kind: str, data: dict[str, Any]) -> None:
        self._run.events.publish(kind, self._turn.agent_id, {"turn": self._turn.key, **data}, self._scope)


@cache
def _mention_download(model: str) -> None:
    """Say that a download has begun, since a script or a batch would otherwise seem to hang."""
    logger.warning("Downloading the model %s. This happens once, and may take some minutes.", model)

"""Models that wait for the next launch. Once a launch has delivered one, the server keeps it with the session."""

from collections import OrderedDict
from dataclasses import dataclass

_REQUESTS_KEPT = 10_000


@dataclass(frozen=True, slots=True, eq=False)
class Override:
    user_id: str | None
    # None is for the next launch, in whichever session.
    session_id: str | None
    model: str

    def fits(self, user_id: str | None, session_id: str | None) -> bool:
        if user_id != self.user_id or self.session_id is None:
            return user_id == self.user_id
        # Either id may be cut short.
        return bool(session_id and (session_id.startswith(self.session_id) or self.session_id.startswith(session_id)))


class Overrides:
    def __init__(self) -> None:
        self._waiting: list[Override] = []
        self._delivered: OrderedDict[tuple[str | None, str], str] = OrderedDict()

    def set(self, user_id: str | None, session_id: str | None, model: str | None) -> None:
        self._waiting = [one for one in self._waiting if (one.user_id, one.session_id) != (user_id, session_id)]
        if model is not None:
            self._waiting.append(Override(user_id, session_id, model))

    def waiting_for(self, user_id: str | None, session_id: str | None) -> list[Override]:
        """The latest is last."""
        return [one for one in self._waiting if one.fits(user_id, session_id)]

    def spend(self, spent: list[Override]) -> None:
        """One that was set while the launch was on its way still waits."""
        self._waiting = [one for one in self._waiting if one not in spent]

    def remember(self, user_id: str | None, request_id: str, model: str) -> None:
        self._delivered[user_id, request_id] = model
        if len(self._delivered) > _REQUESTS_KEPT:
            self._delivered.popitem(last=False)

    def delivered_by(self, user_id: str | None, request_id: str | None) -> str | None:
        """A request that is repeated must name the model that it had."""
        return None if request_id is None else self._delivered.get((user_id, request_id))

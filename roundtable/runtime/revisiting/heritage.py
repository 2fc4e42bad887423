"""Another run's journal, to draw on in a fork or a replay. Unlike a resume, these compare the requests."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from roundtable.runtime import entries
from roundtable.workflow.state import BUDGET
from roundtable_store.journal import Entry


class DivergedError(Exception):
    """A replay cannot go on: the call at `key` is not on record, or is not the one on record."""

    def __init__(self, key: str, *, missing: bool) -> None:
        super().__init__(key)
        self.key, self.missing = key, missing


@dataclass(slots=True)
class Heritage:
    journal: Mapping[str, Entry]
    # In a replay nothing is ever called.
    offline: bool = False
    matched: int = 0
    _below: dict[str, list[Entry]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for entry in self.journal.values():
            place, is_tool, rest = entry.key.rpartition("/tool/")
            if is_tool and entry.kind in (entries.START, entries.INPUT, entries.RESULT):
                self._below.setdefault(f"{place}/model/{rest.partition('.')[0]}", []).append(entry)

    def next_call(self, step_key: str, turn_key: str) -> Entry | None:
        """What came of a turn's next model call: tool calls, or else its outcome."""
        entry = self.journal.get(step_key) or self.journal.get(turn_key)
        # A turn that was not paid for is the fork's to make.
        return None if entry and entry.data.get("code") == BUDGET and not self.offline else entry

    def take(self, entry: Entry, request_hashes: Iterable[str]) -> list[Entry] | None:
        """The entry with its tools' results, free of charge, if it answered one of these requests."""
        if "request" in entry.data and entry.data["request"] not in request_hashes:
            if self.offline:
                raise DivergedError(entry.key, missing=False)
            return None
        self.matched += "request" in entry.data
        data = {name: value for name, value in entry.data.items() if name != "usage"}
        return [entry._replace(data=data), *self._below.get(entry.key, ())]

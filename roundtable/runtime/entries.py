"""How model replies and tool results are written in the journal, and read back.

A turn's outcome is under the turn's own key, such as `r1/ann`. What led to it is below that key:
`r1/ann/model/1` is a reply with tool calls, and `r1/ann/tool/1.1` the result of the first of them.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from roundtable.domain.runs import Usage
from roundtable.domain.text import clean_json, fingerprint
from roundtable.models.calling import CompletedCall
from roundtable.models.prose import Prose
from roundtable.models.protocol import ModelRequest, ToolCall
from roundtable.models.vision import pictures_in
from roundtable.workflow.result import prose_of
from roundtable.workflow.state import SYNTHESIS, place_of
from roundtable.workflow.turns import FIELDS, RecordedTurn, StepFailedError, Turn
from roundtable_store.journal import Entry

# A turn's outcome.
REPLY = "reply"
FAILURE = "failure"
# On the way to it.
CALLS = "calls"  # A reply with tool calls.
START = "start"  # A tool that changes something has begun.
INPUT = "input"  # A tool needs something from a person.
RESULT = "result"
# A flow's function or table: its result as JSON, or its failure.
STEP = "step"
STEP_FAILURE = "step_failure"
PIN = "pin"  # The snapshot and the sources that a flow's table began with.
# From outside the run.
INTERJECTION = "note"
IDEMPOTENCY_KEY = "once"
CUT = "cut"  # What a turn had written when its run was cancelled.

# Room for the levels that entries and pauses put around a call's arguments.
_NESTING = 8
# An entry's usage is a list of these. The last two are left out while they are 0.
_USAGE = ("input_tokens", "output_tokens", "cost_usd", "cached_tokens", "reasoning_tokens")
_REUSED = "reused"


@dataclass(frozen=True, slots=True)
class Call:
    """A recorded tool call. `id` is ours, from its place in the run, since providers reuse theirs."""

    id: str
    key: str
    reply_key: str
    name: str
    arguments: Mapping[str, Any] | str
    provider_id: str

    @property
    def shown(self) -> dict[str, Any]:
        return {"call_id": self.id, "tool": self.name, "arguments": self.arguments}


def interjection_key(number: int) -> str:
    return f"note/{number}"


def reply_entry(turn: Turn, text: str, call: CompletedCall | None = None, **more: Any) -> Entry:
    return Entry(turn.key, REPLY, text, _about(turn, call, more | {FIELDS: turn.prompt == FIELDS}))


def answer_entry(key: str, number: int, text: str) -> Entry:
    """An answer that code has written, in this round. It lists fields, so no line of it is read as a closing line."""
    return Entry(key, REPLY, text, {"stage": SYNTHESIS, "round": number, FIELDS: True})


def failure_entry(turn: Turn, code: str, message: str, call: CompletedCall | None = None, **more: Any) -> Entry:
    return Entry(turn.key, FAILURE, message, _about(turn, call, more | {"code": code}))


def calls_entry(
    key: str, run_id: str, turn: Turn, calls: Iterable[ToolCall], call: CompletedCall | None, **more: Any
) -> Entry:
    stored = [
        {"id": f"call_{fingerprint([run_id, key, place])[:16]}", **_storable(one)} for place, one in enumerate(calls)
    ]
    reply = call and call.reply
    more |= {"calls": stored, "provider_data": reply and reply.provider_data}
    return Entry(key, CALLS, reply.text if reply else "", clean_json(_about(turn, call, more)))


def calls_of(entry: Entry) -> list[Call]:
    place, _, step = entry.key.rpartition("/model/")
    return [
        Call(
            call["id"], f"{place}/tool/{step}.{number}", entry.key, call["name"], call["arguments"], call["provider_id"]
        )
        for number, call in enumerate(entry.data["calls"], start=1)
    ]


def reply_key_above(entry: Entry) -> str | None:
    """The key of the reply whose tool call left this entry, if one did."""
    place, is_tool, rest = entry.key.rpartition("/tool/")
    return f"{place}/model/{rest.partition('.')[0]}" if is_tool and entry.kind in (START, INPUT, RESULT) else None


def warnings_of(entry: Entry) -> Sequence[str]:
    warnings: Sequence[str] = entry.data.get("notes", ())
    return warnings


def recorded_turn(entry: Entry) -> RecordedTurn:
    cut_off = entry.data.get("cut_off", False)
    assumptions = entry.data.get("assumptions", ())
    return RecordedTurn(entry.key, entry.text, cut_off, warnings_of(entry), assumptions, FIELDS in entry.data)


def failure_of(entry: Entry) -> StepFailedError:
    data = entry.data
    keys = [entry.key, *data.get("causes", ())]
    return StepFailedError(data["code"], entry.text, keys, warnings_of(entry), passing=data.get("passing", False))


def shown(entry: Entry) -> Prose:
    """What a person sees of a turn."""
    return prose_of(entry.data["stage"], recorded_turn(entry))


def usage_of(entry: Entry) -> Usage:
    if "usage" not in entry.data:
        return Usage()
    used = dict(zip(_USAGE, entry.data["usage"], strict=False))
    return Usage(model_calls=1, estimated=entry.data.get("estimated", False), **used)


def free_of_charge(entry: Entry) -> Entry:
    """The entry for a run that reuses it. What it once used is kept apart, for comparing costs."""
    return entry._replace(data={_REUSED if name == "usage" else name: value for name, value in entry.data.items()})


def is_reused(entry: Entry) -> bool:
    return _REUSED in entry.data


def first_usage_of(entry: Entry) -> Usage:
    """What the call used when it was made, in this run or in the one that it was taken from."""
    return usage_of(entry._replace(data=entry.data | {"usage": entry.data[_REUSED]}) if is_reused(entry) else entry)


def agent_of(key: str) -> str:
    """The agent of the run's own table whose turn has this key, or has it below its own."""
    return key.partition("/")[2].partition("/")[0].partition("#")[0]


def reusable(recorded: Mapping[str, Entry], agent_ids: Collection[str]) -> dict[str, Entry]:
    """These agents' replies and tool results, each under the key of a first attempt. Failures are tried again."""
    return _last_calls(entry for entry in recorded.values() if agent_of(entry.key) in agent_ids)


def reusable_in_flow(recorded: Mapping[str, Entry]) -> dict[str, Entry]:
    """The same for all of a flow's model calls, with its tables' pins. A step's code may have changed, so it runs."""
    pins = {entry.key: entry for entry in recorded.values() if entry.kind == PIN}
    return pins | _last_calls(entry for entry in recorded.values() if entry.kind not in (STEP, STEP_FAILURE))


def _last_calls(recorded: Iterable[Entry]) -> dict[str, Entry]:
    in_order = sorted(recorded, key=lambda entry: (len(entry.key), entry.key))  # So the last attempt stands.
    calls = (entry for entry in in_order if "request" in entry.data or reply_key_above(entry))
    return {place_of(entry.key): entry._replace(key=place_of(entry.key)) for entry in calls if entry.kind != FAILURE}


def _about(turn: Turn, call: CompletedCall | None, more: dict[str, Any]) -> dict[str, Any]:
    data: dict[str, Any] = {"stage": turn.stage, "round": turn.round}
    if call:
        usage = call.usage
        data["model"] = call.model
        data["request"] = request_hash(call.request)
        has_parts = usage.cached_tokens or usage.reasoning_tokens
        data["usage"] = [getattr(usage, name) for name in (_USAGE if has_parts else _USAGE[:3])]
        more |= {"estimated": usage.estimated, "cut_off": call.reply.cut_off}
    more["notes"] = list(dict.fromkeys([*more.pop("warnings", ()), *(call.warnings if call else ())]))
    return data | {name: value for name, value in more.items() if value}


def _storable(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = clean_json(call.arguments or {}, depth=_NESTING)
    except ValueError as error:
        arguments = f"(unreadable: {error})"
    return {"name": call.name, "arguments": arguments, "provider_id": call.id}


def request_hash(request: ModelRequest) -> str:
    text = "\0".join(f"{message.role}\0{message.content}" for message in request.messages)
    text += "".join(f"\0{picture.name}\0{picture.digest}" for picture in pictures_in(request))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]

"""What each kind of pause accepts, and the form in which its answer is stored."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from json import loads
from typing import Any, NamedTuple

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.schemas import violations
from roundtable.domain.text import clean_json, excerpt
from roundtable.runtime.questions import RUN_AGAIN, SKIP
from roundtable_store.pauses import PauseRow

Content = dict[str, Any]

_YES_OR_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


class Reply(NamedTuple):
    """An answer in words or data. Declining goes on with the assumption."""

    text: object = None
    action: object = "accept"
    data: object = None


class Decisions(NamedTuple):
    """An answer about tool calls."""

    decisions: object


def content_of(pause: PauseRow, answer: Reply | Decisions) -> Content:
    """The answer as it is stored. Refuses one that does not fit the pause."""
    return _decisions_content(pause, *answer) if isinstance(answer, Decisions) else _reply_content(pause, *answer)


def _reply_content(pause: PauseRow, text: object, action: object, data: object) -> Content:
    if action not in ("accept", "decline"):
        raise InvalidInputError("The action must be 'accept' or 'decline'.")
    if "calls" in pause.request:
        return _decision_in_words(pause, text, action)
    if action == "decline":
        if text or data is not None:
            raise InvalidInputError("A declined question takes no text or data. To send them, accept it.")
        return {"action": action, "text": None, "data": None}
    said = None if text is None or (data is not None and not text) else inputs.text("answer", text, limits.ANSWER_CHARS)
    data = inputs.json_data("data", data, limits.ANSWER_CHARS)
    schema = pause.request.get("answer_schema")
    if pause.kind == "budget" and said:
        said = re.sub(r"[$_]|,(?=\d{3})|\s*(?:usd|dollars|tokens)", "", said.lower())
    if pause.kind != "clarification" and schema and data is None:
        data = _form_data(schema, said)
    if said is None and data is None and (pause.kind == "clarification" or pause.request.get("needs_text")):
        raise InvalidInputError("The answer is empty. To go on without one, decline the question.")
    if data is not None:
        _check_data(pause, data)
    return {"action": action, "text": said, "data": data}


def _check_data(pause: PauseRow, data: Any) -> None:
    if not (schema := pause.request.get("answer_schema")):
        raise InvalidInputError("This question has no form. Answer it with text.")
    if problems := violations(schema, data):
        if pause.kind == "budget":
            raise InvalidInputError("Give a number above the present cap, or decline to stop here.")
        raise InvalidInputError(f"The answer does not fit the question's form. {' '.join(problems)}")


def _decisions_content(pause: PauseRow, decisions: object) -> Content:
    """One decision for each of the pause's calls, in the order of the calls."""
    if "calls" not in pause.request:
        raise _invalid(f"This {pause.kind} pause has no calls to decide. Answer it.")
    decisions = inputs.decisions(decisions)
    wanted = [call["call_id"] for call in pause.request["calls"]]
    given = Counter(excerpt(str(item.get("call_id")), 80) for item in decisions)
    wrong = {
        "unknown": [call_id for call_id in given if call_id not in wanted],
        "repeated": [call_id for call_id, count in given.items() if count > 1],
        "missing": [call_id for call_id in wanted if call_id not in given],
    }
    if problems := [f"{what}: {', '.join(ids[:10])}" for what, ids in wrong.items() if ids]:
        raise _invalid(f"Decide each call of this pause once. Call ids {'; '.join(problems)}.")
    by_id = {excerpt(str(item["call_id"]), 80): item for item in decisions}
    decided = [_decision(call_id, by_id[call_id]) for call_id in wanted]
    approves = any(item["decision"] == "approve" for item in decided)
    return {"action": "accept" if approves else "decline", "decisions": decided}


def _decision(call_id: str, item: Mapping[str, Any]) -> dict[str, str]:
    if item.get("decision") not in ("approve", "reject"):
        raise _invalid(f"The decision for {call_id} must be 'approve' or 'reject'.")
    # An "arguments" key, say, would look like an edit of the call, and be ignored.
    if unknown := item.keys() - {"call_id", "decision", "reason"}:
        raise _invalid(f"A decision has no field '{min(map(str, unknown))}'.")
    reason = item.get("reason") or ""
    reason = inputs.text("reason", reason, limits.ANSWER_CHARS) if str(reason).strip() else ""
    return {"call_id": call_id, "decision": item["decision"], "reason": reason}


def _decision_in_words(pause: PauseRow, text: object, action: object) -> Content:
    """Decisions from a reply. Declining rejects every call. Approving takes `decide`, so no stray text can do it."""
    choice = str(text).strip().lower() if pause.kind == "unknown_outcome" else None
    if action != "decline" and choice not in (RUN_AGAIN, SKIP):
        raise _invalid("This pause is about tool calls. Approve or reject them.")
    decision = "approve" if action == "accept" and choice == RUN_AGAIN else "reject"
    reason = text if action == "decline" else None
    calls = pause.request["calls"]
    return _decisions_content(pause, [{"call_id": c["call_id"], "decision": decision, "reason": reason} for c in calls])


def _form_data(schema: Mapping[str, Any], text: str | None) -> Any:
    """A form's data from text, which fills its one field or is the whole form as JSON."""
    fields = schema.get("properties", {})
    if text is None:
        return {}
    value: Any = text
    with suppress(ValueError, RecursionError):
        value = clean_json(loads(text))
    if isinstance(value, dict):
        return value
    names = list(fields) if len(fields) == 1 else schema.get("required", [])
    if len(names) != 1:
        raise InvalidInputError(f"This question is a form. Answer it with JSON that has: {', '.join(fields)}.")
    candidates = [{names[0]: guess} for guess in (text, value, _YES_OR_NO.get(text.strip().lower()))]
    return next((data for data in candidates if not violations(schema, data)), candidates[1])


def _invalid(message: str) -> InvalidInputError:
    return InvalidInputError(message, code="invalid_approval_response")

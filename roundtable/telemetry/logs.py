"""What holds for every record of the `roundtable` logger: it names its run, and no text in it can forge a line."""

import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("roundtable")

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ids: ContextVar[dict[str, str]] = ContextVar("roundtable_run")


@contextmanager
def working_on(run_id: str, session_id: str) -> Iterator[None]:
    token = _ids.set(ids := {"run_id": run_id, "session_id": session_id})
    try:
        yield
    finally:
        _ids.reset(token)
        ids.clear()  # A shared task that was started meanwhile has a copy of this context.


def _label(record: logging.LogRecord) -> bool:
    ids = _ids.get({})
    # None outside a run, so that a format may name them.
    run_id = vars(record).setdefault("run_id", ids.get("run_id"))
    vars(record).setdefault("session_id", ids.get("session_id"))
    text = record.getMessage()
    shown = _escaped(f"Run {run_id}: {text}" if run_id and run_id not in text else text)
    if shown != text:
        record.msg = shown
        record.args = ()
    if record.exc_info and (error := record.exc_info[1]):
        lines = "".join(traceback.format_exception(error)).splitlines()
        record.exc_text = "\n".join(f"  {_escaped(line)}" for line in lines)
    return True


def _escaped(text: str) -> str:
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


logger.addFilter(_label)

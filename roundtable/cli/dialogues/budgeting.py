"""A cap that does not cover the next call."""

from roundtable.cli.dialogues.prompting import Reply, advise, typed
from roundtable.cli.output import Output
from roundtable.cli.views.pauses import cap_unit
from roundtable.domain.runs import Pause


async def raise_cap(pause: Pause, out: Output) -> Reply:
    advise(out, f"Type a higher cap in {cap_unit(pause)}, or n to stop with what has been paid for.")
    # Enter alone decides nothing, since neither choice can be taken back.
    while not (line := await typed(out)):
        pass
    return {"action": "decline"} if line.lower() in ("n", "no", "/decline") else {"text": line}

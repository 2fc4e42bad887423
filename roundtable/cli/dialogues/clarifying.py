"""An agent's question about the task."""

from roundtable.cli.dialogues.prompting import Reply, advise, typed
from roundtable.cli.output import Output
from roundtable.cli.views.pauses import numbered_options
from roundtable.domain.runs import Pause


async def clarify(pause: Pause, out: Output) -> Reply:
    options = numbered_options(pause)
    advice = "Type a number or your own answer" if options else "Type your answer"
    advise(out, advice + (", or press Enter for the assumption." if pause.assumption else "."))
    while True:
        if line := await typed(out):
            return {"text": options.get(line, line)}
        if pause.assumption:
            return {"action": "decline"}

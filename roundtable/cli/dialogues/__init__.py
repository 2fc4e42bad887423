"""What is asked at the terminal for each kind of pause. Nothing here calls the library."""

from collections.abc import Awaitable, Callable

from roundtable.cli.dialogues.approving import rule_on_calls
from roundtable.cli.dialogues.budgeting import raise_cap
from roundtable.cli.dialogues.clarifying import clarify
from roundtable.cli.dialogues.eliciting import elicit
from roundtable.cli.dialogues.prompting import Reply
from roundtable.cli.output import Output
from roundtable.domain.runs import Pause, PauseKind

DIALOGUES: dict[PauseKind, Callable[[Pause, Output], Awaitable[Reply]]] = {
    "clarification": clarify,
    "approval": rule_on_calls,
    "unknown_outcome": rule_on_calls,
    "elicitation": elicit,
    "budget": raise_cap,
}

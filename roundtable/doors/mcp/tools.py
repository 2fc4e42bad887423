"""The tools as a client's model sees them: their names, their arguments and their results."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from mcp import types
from pydantic import BaseModel, ConfigDict, Field

from roundtable.domain.errors import InvalidTableError
from roundtable.domain.flow import Definition
from roundtable.domain.limits import SOURCE_FILES, WAIT_SECONDS
from roundtable.domain.runs import Pause, Run
from roundtable.doors.replies import DECLINE, answer_with_facts, question_text, reply_of
from roundtable.report import wording

RESULT = "roundtable_result"
ANSWER = "roundtable_answer"
CANCEL = "roundtable_cancel"

# The default is below the minute after which many clients give up on a call.
Wait = Annotated[float, Field(50, ge=0, le=WAIT_SECONDS, description="How long to wait. The run goes on after that.")]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class TextSource(Arguments):
    name: str = Field(description="What citations call it, such as change.diff.")
    text: str


class TaskArguments(Arguments):
    task: str = Field(description="The whole question. The panel sees nothing of your conversation.")
    sources: list[TextSource] = Field([], max_length=1000, description="Texts for the panel to read and quote.")
    files: list[str] = Field([], max_length=SOURCE_FILES)
    session_id: str | None = Field(None, description="An earlier result's, to ask a follow-up.")
    request_id: str | None = Field(None, description="The same id always gives the same run.")
    wait_seconds: Wait


class ResultArguments(Arguments):
    run_id: str | None = Field(None, description="By default the latest run.")
    wait_seconds: Wait


class AnswerArguments(Arguments):
    question_id: str
    answer: str = Field(description=f'The user\'s answer, or "{DECLINE}" to go on without one.')
    wait_seconds: Wait


class CancelArguments(Arguments):
    run_id: str


_OTHER_TOOLS: dict[str, tuple[type[Arguments], str]] = {
    RESULT: (
        ResultArguments,
        "Get a panel's result, or wait for it, also after a call timed out. It pays for nothing twice.",
    ),
    ANSWER: (AnswerArguments, "Answer a panel's question, and wait for its result."),
    CANCEL: (CancelArguments, "Stop a panel's run for good."),
}
_ABOUT_TABLES = "Asks a panel of language models, and gives its answer with the tally, the dissent and checked quotes."
# Only the main fields, since a client may check each result against this, and may show it to its model.
_OUTPUT = {
    "type": "object",
    "properties": {
        "run_id": {"type": "string"},
        "status": {"type": "string"},
        "answer": {"type": ["string", "null"]},
        "verdict": {"type": ["string", "null"]},
        "tally": {"type": ["object", "null"], "description": "Who voted for what, who abstained and who was absent."},
        "citations": {"type": "array", "description": "Quotes. One is `verified` if code found it in its source."},
        "question": {"type": ["object", "null"]},
        "next": {"type": ["string", "null"], "description": "How to go on, if the run has not ended."},
    },
    "required": ["run_id", "status"],
}


def by_tool_name(tables: Sequence[Definition]) -> dict[str, Definition]:
    """Each table under its name, with "_" for any character that a tool's name may not have."""
    found: dict[str, Definition] = {}
    for table in tables:
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", table.name)[:128]
        if name in _OTHER_TOOLS or found.setdefault(name, table) is not table:
            raise InvalidTableError(
                f"The table '{table.name}' would be the MCP tool {name}, which is taken. Rename it."
            )
    return found


def tool_list(tables: dict[str, Definition], about_files: str) -> list[types.Tool]:
    task = _schema(TaskArguments)
    task["properties"]["files"]["description"] = about_files
    task["properties"]["sources"]["items"] = _schema(TextSource)  # Some clients follow no $ref.
    tools = [(name, f"{table.description} {_ABOUT_TABLES}".strip(), task) for name, table in tables.items()]
    tools += [(name, about, _schema(arguments)) for name, (arguments, about) in _OTHER_TOOLS.items()]
    return [
        types.Tool(name=name, description=about, input_schema=schema, output_schema=_OUTPUT)
        for name, about, schema in tools
    ]


def tool_result(run: Run, remark: str | None = None) -> types.CallToolResult:
    step = _next_step(run)
    if run.result:
        text = answer_with_facts(run.result)
    else:
        text = question_text(run.pauses[0]) if run.pauses else str(wording.why_it_stopped(run))
    ids = f"run_id: {run.id}, session_id: {run.session_id}"
    return types.CallToolResult(
        content=[types.TextContent(text="\n\n".join(filter(None, [remark, text, step, ids])))],
        structured_content=reply_of(run).model_dump(mode="json") | {"next": step},
        is_error=run.status == "failed",
    )


def needs_a_person(pause: Pause) -> bool:
    """Whether the question guards against models, so that the client's model must not be the one to say yes."""
    return bool(pause.calls) or pause.kind == "budget"


def _next_step(run: Run) -> str | None:
    fetch = f'call {RESULT} with run_id "{run.id}"'
    if not run.pauses:
        return f"To go on waiting, {fetch}." if run.status in ("queued", "running") else None
    pause = run.pauses[0]
    answer = f'call {ANSWER} with question_id "{pause.id}"'
    if needs_a_person(pause):
        return (
            f"Only a person may agree to this, with `roundtable inbox` or in the web app. Then {fetch}. "
            f'To refuse it, {answer} and the answer "{DECLINE}".'
        )
    return f"Ask the user unless you know the answer. Then {answer}."


def _schema(arguments: type[Arguments]) -> dict[str, Any]:
    schema = arguments.model_json_schema()
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    schema.pop("$defs", None)
    return schema

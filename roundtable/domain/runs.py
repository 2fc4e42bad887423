"""What callers see of runs, results and pauses."""

import json
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from roundtable.domain import notebook
from roundtable.domain.errors import InvalidInputError

T = TypeVar("T")

RunStatus = Literal["queued", "running", "waiting_input", "succeeded", "failed", "cancelled"]
PauseStatus = Literal["open", "answered", "expired", "cancelled"]
PauseKind = Literal["clarification", "approval", "elicitation", "unknown_outcome", "budget"]
StopReason = Literal["direct", "unanimous", "finished", "stalled", "max_rounds", "budget"]
ReviewOrder = Literal["random", "least_sure"]

WORKING = ("queued", "running")
ENDED = ("succeeded", "failed", "cancelled")


def add_costs(one: float | None, other: float | None) -> float | None:
    # Rounded, so that the sum does not depend on the order in which seats finish.
    return None if one is None or other is None else round(one + other, 12)


class Usage(BaseModel):
    """What recorded model calls used. `cost_usd` is None when any of them has no known price."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    estimated: bool = False
    # Parts of the input and of the output.
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            model_calls=self.model_calls + other.model_calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost_usd=add_costs(self.cost_usd, other.cost_usd),
            estimated=self.estimated or other.estimated,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
        )


class Position(BaseModel):
    """Where a seat stood after a round. `position` is None if it spoke but took none."""

    seat: str
    round: int
    position: str | None


class Dissent(BaseModel):
    seat: str
    position: str


class Absence(BaseModel):
    seat: str
    reason: str


class Citation(BaseModel):
    """A quote as the model wrote it. It is `verified` only if code found it in the saved source."""

    source: str
    locator: str | None = None
    quote: str
    verified: bool
    # Whether the words were read from a scan or a picture, where a character may have been misread.
    ocr: bool = False


class CitedPassage(BaseModel):
    """A verified quote as its source spells it, with the text on either side."""

    source: str
    locator: str
    before: str
    quote: str
    after: str


class Artifact(BaseModel):
    """A file in the workspace that the run made, changed or had to produce."""

    path: str
    size: int
    sha256: str


class ExpectedFile(BaseModel, extra="forbid"):
    path: str
    contains: str | None = None


class Tally(BaseModel):
    """Who voted for what, who abstained and who was absent.

    The verdict's position comes first. A seat that missed only a later round is absent, and keeps its position.
    """

    positions: dict[str, list[str]]
    abstained: list[str]
    absent: list[str]
    tied: bool
    counted_by: Literal["code", "chair"]
    # The seats that `stop_when_sure` had no need to ask.
    spared: list[str] = []


class FieldResult(BaseModel):
    """The vote on one field of the data.

    It is `supported` if a seat that voted for the value gave a quote that is in the source and holds its numbers.
    That is None without sources or without a value.
    """

    value: Any
    tally: Tally
    citations: list[Citation]
    supported: bool | None
    # The chance that the value is right, if the table's calibration had labels for this field.
    confidence: float | None = None
    # Each seat's value after each round, spelled as in a tally.
    rounds: list[dict[str, str]] = []


class Draft(BaseModel):
    """A seat's last text."""

    seat: str
    round: int
    text: str


class Critique(BaseModel):
    """What a seat of a council wrote about the others' drafts. `labels` says whose draft each label stood for."""

    seat: str
    text: str
    labels: dict[str, str]


class Result(BaseModel):
    """The table's answer, with all that qualifies it."""

    answer: str
    verdict: str | None = None
    data: Any = None
    agreement: float | None = None
    positions: list[Position] = []
    dissent: list[Dissent] = []
    ranking: list[str] = []
    absent: list[Absence] = []
    assumptions: list[str] = []
    warnings: list[str] = []
    citations: list[Citation] = []
    artifacts: list[Artifact] = []
    stop_reason: StopReason
    tally: Tally | None = None
    drafts: list[Draft] = []
    critiques: list[Critique] = []
    fields: dict[str, FieldResult] = {}
    # With a calibration: the chance that the verdict, or all of the data, is right, and whether it needs no review.
    confidence: float | None = None
    accepted: bool | None = None

    def _repr_html_(self) -> str:
        return notebook.result_html(self)

    def data_as(self, model: type[T]) -> T:
        """The data as an object of a pydantic class, a dataclass or any other type that pydantic can build."""
        try:
            return TypeAdapter(model).validate_json(json.dumps(self.data))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, ('$', *one['loc'])))}: {one['msg']}." for one in error.errors()[:5])
            raise InvalidInputError(f"The data does not fit {error.title}. {' '.join(problems)}") from error


class Review(BaseModel):
    """What a person holds to be right. `verdict` and `data` are whole, also where they equal the panel's."""

    status: Literal["confirmed", "corrected"]
    verdict: str | None
    data: Any
    corrected_fields: list[str] = []
    note: str | None
    # The run that the person saw. A row of a batch keeps its review when it is run again.
    run_id: str
    reviewed_by: str
    # The service that sent the review for that user, if one did.
    reviewed_via: str | None
    reviewed_at: datetime
    # How the row came up. None if the person chose it. Only a random sample stands for the other rows.
    picked: ReviewOrder | None


class RunError(BaseModel):
    code: str
    message: str


class ProposedCall(BaseModel):
    """A tool call that waits for a decision. `diff` shows what it would do to a file."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    diff: str | None = None


class Decision(BaseModel):
    call_id: str
    decision: Literal["approve", "reject"]
    reason: str = ""


# The fields of a pause that say what it asks.
ASKED = ("question", "missing_fields", "options", "assumption", "answer_schema", "url", "calls", "cap", "step")


class Pause(BaseModel):
    """A question to a person. It accepts exactly one answer."""

    id: str
    run_id: str
    user_id: str
    metadata: dict[str, Any]
    task: str
    kind: PauseKind
    status: PauseStatus
    agent_id: str
    scope: list[str] = []
    question: str
    missing_fields: list[str] = []
    options: list[str] = []
    assumption: str | None = None
    answer_schema: dict[str, Any] | None = None
    url: str | None = None
    calls: list[ProposedCall] = []
    # Whose cap a `budget` pause is about.
    cap: Literal["run", "batch"] | None = None
    expires_at: datetime | None = None
    action: Literal["accept", "decline"] | None = None
    answer: str | None = None
    data: Any = None
    decisions: list[Decision] = []
    answered_by: str | None = None
    # The service that sent the answer for that user, if one did.
    answered_via: str | None = None
    created_at: datetime
    # The key of the flow's call that asks. A table within a flow has its key in `scope`.
    step: str | None = None


class Run(BaseModel):
    """One task, as it stood when it was read."""

    id: str
    session_id: str
    request_id: str | None
    user_id: str
    tenant_id: str
    metadata: dict[str, Any]
    table: str
    model: str
    task: str
    kind: str
    task_type: str | None
    batch: str | None
    forked_from: str | None
    status: RunStatus
    stage: str
    round: int
    version: int
    attempts: int
    retry_at: datetime | None
    blocked_reason: str | None
    pauses: list[Pause]
    result: Result | None
    error: RunError | None
    usage: Usage
    last_seq: int
    created_at: datetime
    updated_at: datetime
    # The caps that its launch gave.
    max_cost_usd: float | None = None
    max_total_tokens: int | None = None
    review: Review | None = None
    # Set if the run is a flow's, whose name is then in `table`.
    flow_version: int | None = None
    # The names of the files that its models are shown.
    attachments: list[str] = []
    # It is queued until a provider's batch has results, whatever its `retry_at`.
    is_deferred: bool = False

    def _repr_html_(self) -> str:
        return notebook.run_html(self)


class Receipt(BaseModel):
    """Proof that an answer is stored. `run` is the run just after it."""

    input_id: str
    run: Run


class Replay(BaseModel):
    """Whether a run follows from its journal. `calls` is how many recorded requests were made again, alike."""

    run_id: str
    matches: bool
    calls: int
    differs_at: str | None
    reason: str | None
    result: Result | None


class Pruned(BaseModel):
    sessions: int
    runs: int
    dry_run: bool


class ModelCheck(BaseModel):
    """How one trial call to a model went."""

    model: str
    usage: Usage | None = None
    error: RunError | None = None


class Given(NamedTuple):
    """What a run began with, and none of its events shows. Only a fork has answers and notes."""

    files: list[str]
    answers: list[Pause]
    notes: list[str]

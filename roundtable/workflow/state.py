"""The checkpoint: all that a run must remember between steps, and no transcript."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import StopReason
from roundtable.domain.table import Vote

WORKFLOW_VERSION = 2

MANAGER_DISPATCH = "manager_dispatch"
WAITING_INPUT = "waiting_input"
SEAT_ROUND = "seat_round"
PEER_RANKING = "peer_ranking"
SYNTHESIS = "synthesis"
CODE_TASK = "code_task"
VALIDATION = "validation"
DONE = "done"
# The stage of a turn within a seat round, which asks a seat for the position that its draft lacks.
POSITION = "position"
# The stage of a flow at work, and of a model that it calls.
FLOW = "flow"

# The code of a turn that was not made because a cap was not raised.
BUDGET = "budget"

_MAX_LISTED = 200


class Draft(BaseModel):
    """A seat's latest turn: where its text is in the journal, and the position that it took."""

    key: str
    position: str | None


class RoundtableState(BaseModel):
    """A run between two steps. It stays the same size however many rounds there are."""

    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    workflow_version: int = WORKFLOW_VERSION
    session_id: str
    run_id: str
    task_text: str

    # The rules, fixed at launch.
    mode: str = "structured"
    model_name: str | None = None
    reasoning_effort: str | None = None
    max_rounds: int = 3
    max_clarifications: int = 3
    vote: Vote = None
    quorum: int = 1
    stop_when_sure: bool = False
    write_policy: str = "confirm_high_risk"
    manager_agent_id: str = "manager"
    chair_agent_id: str = "chair"
    seat_agent_ids: list[str]
    capability_snapshot: Any = None
    seat_timeout_seconds: float | None = 300
    schema_repair_enabled: bool = True
    dispatch_contract_enabled: bool = True
    force_panel: bool = False
    # The session's run before this one, if its manager answered alone.
    follows_direct: str | None = None
    kind: str = "general"
    has_code_program: bool = False
    # Sources, attachments or a workspace, which the seats are to look at.
    has_material: bool = False
    expects_files: bool = False
    # Seats that write to one workspace at once would undo each other's work, so they take turns.
    writes_files: bool = False
    seed: str = ""
    # Set for a table that sits at another, whose journal it shares.
    key_prefix: str = ""

    # Where it stands.
    status: str = "running"
    stage: str = MANAGER_DISPATCH
    paused_stage: str = MANAGER_DISPATCH
    step: int = 0
    round: int = 0
    completed_steps: list[str] = Field(default_factory=list)
    intent_type: str | None = None
    dispatch_plan: dict[str, Any] | None = None
    selected_seat_agent_ids: list[str] = Field(default_factory=list)
    thread_map: dict[str, str] = Field(default_factory=dict)
    clarification_keys: list[str] = Field(default_factory=list)
    # The interjections that it has taken in.
    note_keys: list[str] = Field(default_factory=list)
    # Places that failed and ended the run, with the attempt that a resume makes there.
    attempts: dict[str, int] = Field(default_factory=dict)
    # The run is to go back to the last round that seats missed, and ask them.
    asks_absent_seats: bool = False

    # What it has found.
    drafts: dict[str, Draft] = Field(default_factory=dict)
    ranking: list[str] = Field(default_factory=list)
    answer_key: str | None = None
    stop_reason: StopReason | None = None
    absent: dict[str, str] = Field(default_factory=dict)
    spared: list[str] = Field(default_factory=list)
    assumptions: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)

    # pydantic's own notes which fields were set, which nothing here asks, and is much slower.
    __setattr__ = object.__setattr__

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump()

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        check_version(data.get("workflow_version", WORKFLOW_VERSION))
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"]))
            raise InvalidInputError(f"This is not a run's state: {field}: {problem['msg']}.") from None

    @property
    def has_field_votes(self) -> bool:
        """Whether seats have voted on fields. None have where a code program did the task."""
        return self.vote == "fields" and bool(self.drafts)

    @property
    def ends_early(self) -> bool:
        """Whether the first round was sure without some of its seats, so that no other round follows."""
        return self.round == 1 and bool(self.spared)

    def seats_heard_in(self, number: int) -> list[str]:
        """The seats whose turns in a round may count. Asking an absent seat again can spare one that had spoken."""
        return [seat for seat in self.seat_agent_ids if number > 1 or seat not in self.spared]

    def mark_completed(self, step: str) -> None:
        if step not in self.completed_steps:
            self.completed_steps.append(step)

    def ask_manager_anew(self) -> None:
        """Forget the last decision, after an answer or a round has outdated it."""
        self.completed_steps = [step for step in self.completed_steps if step != MANAGER_DISPATCH]
        self.dispatch_plan = None
        self.selected_seat_agent_ids = []

    def key(self, agent_id: str, *detail: object, round: int | None = None) -> str:  # noqa: A002
        """The journal key of a turn. It depends on nothing but the turn's place in the run."""
        number = self.round if round is None else round
        place = "/".join((f"{self.key_prefix}r{number}", agent_id, *map(str, detail)))
        return f"{place}#{self.attempts[place]}" if place in self.attempts else place

    def round_of(self, key: str) -> int:
        return int(key.removeprefix(f"{self.key_prefix}r").partition("/")[0])

    def try_again(self, keys: Iterable[str]) -> None:
        """Give these turns fresh keys, so that a resume does not replay their failure."""
        for key in keys:
            place = place_of(key)
            self.attempts[place] = self.attempts.get(place, 1) + 1

    def warn(self, *warnings: str) -> None:
        _add_new(self.warnings, warnings)

    def assume(self, *assumptions: str) -> None:
        _add_new(self.assumptions, assumptions)


def place_of(key: str) -> str:
    """A turn's key without its attempt."""
    return key.partition("#")[0]


def check_version(version: object) -> None:
    """Refuse a run of a later release. One of an earlier release goes on by the rules of its own version."""
    if version not in range(1, WORKFLOW_VERSION + 1):
        message = f"This run has workflow version {version}, which this release cannot run. Upgrade Roundtable."
        raise ConflictError(message, code="unsupported_version")


def _add_new(texts: list[str], new: Iterable[str]) -> None:
    for text in new:
        if len(texts) >= _MAX_LISTED:
            text = "More were left out."
        if text and text not in texts:
            texts.append(text)

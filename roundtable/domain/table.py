"""A table: a team and its rules."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, Field, PrivateAttr, ValidationError, field_validator, model_validator

from roundtable.domain import limits
from roundtable.domain.calibration import Calibration
from roundtable.domain.errors import InvalidInputError, InvalidTableError, nearest
from roundtable.domain.fields import Address, AgentId, Count, Name, Part, Seconds, Text, VariableName
from roundtable.domain.schemas import alternatives, check_schema
from roundtable.domain.seat_names import seat_ids
from roundtable.domain.text import clean_json, clean_text
from roundtable.domain.tooling import CodeProgram, McpServer, ServerName, WebConfig, WritePolicy

Mode = Literal["structured", "council", "debate"]
Vote = Literal["number", "text", "fields"] | list[str] | None
Location = tuple[str | int, ...]


class Price(Part):
    """USD per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class ModelConfig(Part):
    """One entry of `[models]`. Without `model`, it sets limits for a model given to `Roundtable`."""

    model: Name | None = None
    base_url: Address | None = None
    api_key_env: VariableName | None = None
    fallback: list[Name] = []
    max_concurrency: Count | None = None
    requests_per_minute: Annotated[float, Field(gt=0)] | None = None
    tokens_per_minute: Annotated[float, Field(gt=0)] | None = None
    request_timeout_seconds: Seconds | None = None
    max_retries: int = Field(default=3, ge=0, le=20)
    context_tokens: Count | None = None
    settings: Annotated[dict[str, Any], AfterValidator(clean_json)] = {}
    price: Price | None = None
    deferred: bool = False
    vision: bool = True

    @field_validator("fallback", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("settings")
    @classmethod
    def _usable_settings(cls, value: dict[str, Any]) -> dict[str, Any]:
        if type(value.get("max_tokens", 1)) is not int or value.get("max_tokens", 1) < 1:
            raise ValueError("max_tokens must be a whole number above 0")
        headers = value.get("extra_headers")
        for name in [*value, *(headers if isinstance(headers, dict) else ())]:
            if re.search(r"authorization|api.?key", name, re.IGNORECASE):
                raise ValueError(f"'{name}' would store a secret; name the key's variable in api_key_env")
        return value


def states_retries(config: ModelConfig) -> bool:
    """Whether somebody wrote its `max_retries`, even if with the default value."""
    return "max_retries" in config.model_fields_set


class Agent(Part):
    id: AgentId
    model: Name | None = None
    instructions: Text = ""


class Manager(Agent):
    id: AgentId = "manager"


class Chair(Agent):
    id: AgentId = "chair"


class Seat(Agent):
    description: Text = ""
    tools: list[Name] = []
    # A whole table may take the seat.
    table: "Table | None" = None
    # So may someone else's agent: a function given to `Roundtable`, or one at an A2A address.
    agent: Name | None = None
    a2a: Address | None = None
    api_key_env: VariableName | None = None

    @field_validator("table", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        return Table.load(value) if isinstance(value, str | PathLike) else value

    @model_validator(mode="after")
    def _one_speaker(self) -> Self:
        given = [key for key in ("agent", "a2a", "model", "table", "tools") if getattr(self, key)]
        if outside_agent_of(self) and len(given) > 1:
            raise ValueError(f"a seat with `{given[0]}` has no `{given[1]}`; the agent brings its own model and tools")
        if self.api_key_env and not self.a2a:
            raise ValueError("a seat's api_key_env goes with `a2a`; a model's belongs in its [models] entry")
        return self

    @model_validator(mode="after")
    def _table_or_tools(self) -> Self:
        if self.table and self.tools:
            raise ValueError("a seat that is a table has no tools of its own; give them to that table's seats")
        if self.table and _depth(self.table) >= limits.NESTED_TABLES:
            raise ValueError(f"tables may be nested {limits.NESTED_TABLES} deep at most")
        return self


def outside_agent_of(seat: Seat) -> str | None:
    """The name or the address of the agent that takes the seat, if one does."""
    return seat.agent or seat.a2a


class Table(Part):
    """A manager, seats and a chair, with the rules that they work by. See docs/tables.md."""

    name: Name = "table"
    description: Text = ""
    mode: Mode = "structured"
    model: Name | None = None
    max_rounds: int = Field(default=3, ge=1, le=limits.ROUNDS, strict=True)
    vote: Vote = None
    quorum: Count = 1
    calibration: Calibration | None = None
    stop_when_sure: bool = False
    clarify: bool = True
    max_clarifications: int = Field(default=3, ge=0, le=limits.CLARIFICATIONS, strict=True)
    routing: bool = True
    seat_timeout_seconds: Seconds = 300
    pause_timeout_seconds: Seconds | None = None
    on_pause_timeout: Literal["fail", "assume"] = "fail"
    run_timeout_seconds: Seconds | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    schema_repair_enabled: bool = True
    output_schema: dict[str, Any] | None = None
    prompts_dir: Path | None = None
    write_policy: WritePolicy = "confirm_high_risk"
    max_tool_calls: int = Field(default=20, ge=1, le=limits.TOOL_CALLS, strict=True)
    max_tool_result_chars: int = Field(default=20_000, ge=100, le=limits.TASK_CHARS, strict=True)
    tool_timeout_seconds: Seconds = 120
    max_cost_usd: float | None = Field(default=None, gt=0, strict=True)
    max_total_tokens: Count | None = None
    models: dict[Name, ModelConfig] = {}
    mcp: dict[ServerName, McpServer] = {}
    web: WebConfig = WebConfig()
    code: CodeProgram | None = None
    manager: Manager = Manager()
    chair: Chair = Chair()
    seats: list[Seat] = Field(min_length=1, max_length=limits.SEATS)

    _output_class: type[BaseModel] | None = PrivateAttr(default=None)

    def __init__(self, /, **fields: Any) -> None:
        given = fields.get("output_schema")
        output_class = given if isinstance(given, type) and issubclass(given, BaseModel) else None
        if output_class:
            fields["output_schema"] = output_class.model_json_schema()
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise TableFieldsError(list(_problems(error))) from None
        self._output_class = output_class

    @classmethod
    def load(cls, source: str | PathLike[str], **changes: Any) -> "Table":
        """Read a TOML file, or a built-in table by its name. Keywords take the place of its keys."""
        from roundtable.domain.table_file import load_table

        return load_table(source, changes=changes)

    @classmethod
    def of(cls, *models: str, chair: str | None = None, **keys: Any) -> "Table":
        """A panel with a seat for each model, no manager, and the first model as its chair. Keywords are its keys."""
        if not models or not all(isinstance(model, str) and model.strip() for model in models):
            raise InvalidTableError(
                'Give the name of each seat\'s model, as in Table.of("openai:gpt-6-luna", "local").'
            )
        chair = models[0] if chair is None else chair
        fields: dict[str, Any] = {"name": "panel", "model": chair, "routing": False, "max_rounds": 1}
        if keys.get("max_rounds", 1) != 1:
            fields["mode"] = "debate"  # In a structured table, later rounds take a manager.
        seats = [{"id": name, "model": model} for name, model in zip(seat_ids(models), models, strict=True)]
        return cls(**fields | {"chair": {"model": chair}, "seats": seats} | keys)

    @property
    def agents(self) -> list[Agent]:
        return [self.manager, *self.seats, self.chair]

    @field_validator("vote", mode="before")
    @classmethod
    def _known_vote(cls, value: Any) -> Any:
        if value in (None, "number", "text", "fields"):
            return value
        if not isinstance(value, list | tuple) or not all(type(choice) in (str, int) for choice in value):
            raise ValueError('give "number", "text", "fields" or a list of choices, or leave it out for prose')
        choices = [clean_text(str(choice)).strip() for choice in value]
        if len(choices) < 2 or not all(choices) or len({c.casefold() for c in choices}) < len(choices):
            raise ValueError("give two or more choices, all different and none blank")
        return choices

    @field_validator("calibration", mode="before")
    @classmethod
    def _from_file(cls, value: Any) -> Any:
        try:
            return Calibration.load(value) if isinstance(value, str | PathLike) else value
        except InvalidInputError as error:
            raise ValueError(error.message.removesuffix(".")) from None

    @field_validator("output_schema")
    @classmethod
    def _usable_schema(cls, value: dict[str, Any] | None) -> Any:
        if value is not None:
            value = clean_json(value)
            check_schema(value)
        return value

    @model_validator(mode="after")
    def _reachable_quorum(self) -> Self:
        if self.quorum > len(self.seats):
            raise ValueError(f"the quorum is {self.quorum}, which is more than the table has seats")
        return self

    @model_validator(mode="after")
    def _votes_to_weigh(self) -> Self:
        for key in ("calibration", "stop_when_sure"):
            if getattr(self, key) and not self.vote:
                raise ValueError(f"{key} needs a `vote`, since code cannot compare prose")
        return self

    @model_validator(mode="after")
    def _fields_to_vote_on(self) -> Self:
        if self.vote == "fields":
            forms = alternatives(self.output_schema or {}, self.output_schema)
            if len(forms) != 1 or forms[0].get("type", "object") != "object" or not forms[0].get("properties"):
                raise ValueError('vote = "fields" needs an output_schema that is an object with properties')
        return self

    @model_validator(mode="after")
    def _distinct_ids(self) -> Self:
        seen = set()
        for agent in self.agents:
            if agent.id.casefold() in seen:
                raise ValueError(f"two agents have the id '{agent.id}'; the manager and the chair count too")
            seen.add(agent.id.casefold())
        return self


class TableFieldsError(InvalidTableError):
    """Keeps where each problem is, so that a file's loader can add the lines."""

    def __init__(self, problems: list[tuple[Location, str]]) -> None:
        super().__init__("\n".join(text for _, text in problems))
        self.problems = problems


def with_keys(table: Table, **changes: Any) -> Table:
    """A copy with other values for some keys, checked as a new table's are. None leaves a key as it is."""
    if not (given := {key: value for key, value in changes.items() if value is not None}):
        return table
    changed = Table(**{key: getattr(table, key) for key in table.model_fields_set} | given)
    if "output_schema" not in given:
        changed._output_class = table._output_class
    return changed


def _depth(table: Table) -> int:
    return 1 + max((_depth(seat.table) for seat in table.seats if seat.table), default=0)


def _problems(error: ValidationError) -> Iterator[tuple[Location, str]]:
    # Messages never repeat the value: it may be a key pasted in the wrong place.
    for detail in sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")[:10]:
        location = detail["loc"]
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)[1:]
        if detail["type"] == "extra_forbidden":
            yield location, f"unknown key '{field}'. {_advice(str(location[-1]), location[:-1])}"
        elif detail["type"] == "missing":
            yield location, f"'{field}' is required."
        else:
            reason = re.sub(r"^Value error, | or instance of \w+| after validation", "", detail["msg"])
            yield location, f"{field}: {reason}." if field else f"{reason}."


def _advice(key: str, section: Location) -> str:
    # In TOML, a key added at the end of the file lands in the last section.
    if key in Table.model_fields and section:
        return "It is a key of the table itself, and in a file belongs above the first [section]."
    return nearest(key, _keys_at(section))


def _keys_at(location: Location) -> list[str]:
    part: type[BaseModel] = Table
    for step in location:
        if field := part.model_fields.get(str(step)):
            kinds = (field.annotation, *get_args(field.annotation))
            part = next((k for k in kinds if isinstance(k, type) and issubclass(k, Part)), part)
    return list(part.model_fields)

"""A table: a team and its rules."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from roundtable.domain import limits
from roundtable.domain.errors import InvalidTableError, nearest
from roundtable.domain.schemas import check_schema
from roundtable.domain.text import clean_json, clean_text

Mode = Literal["structured", "council", "debate"]
Vote = Literal["number"] | list[str] | None
Location = tuple[str | int, ...]


def _agent_id(value: str) -> str:
    if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", value):
        raise ValueError("use 1 to 64 letters or digits, with '_', '-', '.' or spaces between them")
    return value


Text = Annotated[str, AfterValidator(clean_text)]
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARS), AfterValidator(clean_text)]
AgentId = Annotated[str, AfterValidator(_agent_id)]
Seconds = Annotated[float, Field(gt=0, le=1e9, strict=True)]
Count = Annotated[int, Field(ge=1, strict=True)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Price(_Part):
    """USD per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class ModelConfig(_Part):
    """One entry of `[models]`. Without `model`, it sets limits for a model given to `Roundtable`."""

    model: Name | None = None
    base_url: Text | None = None
    api_key_env: str | None = None
    fallback: list[Name] = []
    max_concurrency: Count | None = None
    requests_per_minute: Annotated[float, Field(gt=0)] | None = None
    max_retries: int = Field(default=3, ge=0, le=20)
    context_tokens: Count | None = None
    settings: Annotated[dict[str, Any], AfterValidator(clean_json)] = {}
    price: Price | None = None

    @field_validator("fallback", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    # A table is stored with its runs, so the next three keep secrets out of it.

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, value: str | None) -> str | None:
        if value is not None:
            url = urlsplit(value)
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError("give an address such as http://127.0.0.1:8080/v1")
            if url.username or url.password or url.query:
                raise ValueError("it must hold no login and no query; name the key's variable in api_key_env")
        return value

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", value):
            raise ValueError("give the name of an environment variable, such as MY_API_KEY, not the key")
        return value

    @field_validator("settings")
    @classmethod
    def _no_secret_settings(cls, value: dict[str, Any]) -> dict[str, Any]:
        headers = value.get("extra_headers")
        for name in [*value, *(headers if isinstance(headers, dict) else ())]:
            if re.search(r"authorization|api.?key", name, re.IGNORECASE):
                raise ValueError(f"'{name}' would store a secret; name the key's variable in api_key_env")
        return value


class Agent(_Part):
    id: AgentId
    model: Name | None = None
    instructions: Text = ""


class Manager(Agent):
    id: AgentId = "manager"


class Chair(Agent):
    id: AgentId = "chair"


class Seat(Agent):
    description: Text = ""


class Table(_Part):
    """A manager, seats and a chair, with the rules that they work by. See docs/tables.md."""

    name: Name = "table"
    description: Text = ""
    mode: Mode = "structured"
    model: Name | None = None
    max_rounds: int = Field(default=3, ge=1, le=limits.ROUNDS, strict=True)
    vote: Vote = None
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
    models: dict[Name, ModelConfig] = {}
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
    def load(cls, source: str | PathLike[str]) -> "Table":
        """Read a TOML file, or a built-in table by its name."""
        from roundtable.domain.table_file import load_table

        return load_table(source)

    @property
    def agents(self) -> list[Agent]:
        return [self.manager, *self.seats, self.chair]

    @field_validator("vote", mode="before")
    @classmethod
    def _number_or_choices(cls, value: Any) -> Any:
        if value is None or value == "number":
            return value
        if not isinstance(value, list | tuple) or not all(type(choice) in (str, int) for choice in value):
            raise ValueError('give "number" or a list of choices, or leave it out for prose')
        choices = [clean_text(str(choice)).strip() for choice in value]
        if len(choices) < 2 or not all(choices) or len({c.casefold() for c in choices}) < len(choices):
            raise ValueError("give two or more choices, all different and none blank")
        return choices

    @field_validator("output_schema")
    @classmethod
    def _usable_schema(cls, value: dict[str, Any] | None) -> Any:
        if value is not None:
            value = clean_json(value)
            check_schema(value)
        return value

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
    if key in Table.model_fields:
        return "It is a key of the table itself, and in a file belongs above the first [section]."
    return nearest(key, _keys_at(section))


def _keys_at(location: Location) -> list[str]:
    part: type[BaseModel] = Table
    for step in location:
        if field := part.model_fields.get(str(step)):
            kinds = (field.annotation, *get_args(field.annotation))
            part = next((k for k in kinds if isinstance(k, type) and issubclass(k, _Part)), part)
    return list(part.model_fields)

"""A flow: a user's async function, with the rules that its runs keep."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, TypedDict, Unpack, overload

from pydantic import BaseModel, Field, PrivateAttr, ValidationError

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.fields import Count, Name, Part, Seconds, Text
from roundtable.domain.hints import return_hint
from roundtable.domain.keywords import known
from roundtable.domain.runs import Result
from roundtable.domain.table import ModelConfig, Seat, Table
from roundtable.domain.tooling import McpServer, WebConfig, WritePolicy

FlowFunction = Callable[[Any, str], Awaitable[Any]]


class FlowOptions(TypedDict, total=False):
    """docs/flows.md says what each of these does."""

    name: str
    description: str
    columns: Sequence[str]
    model: str
    models: Mapping[str, Mapping[str, Any]]
    write_policy: WritePolicy
    max_cost_usd: float
    max_total_tokens: int
    run_timeout_seconds: float
    pause_timeout_seconds: float
    on_pause_timeout: Literal["fail", "assume"]


class Flow(Part):
    """What `flow` makes of a function. A run stores the fields, and finds the function by the name and the version."""

    name: Name
    version: int = Field(ge=0, strict=True)
    description: Text = ""
    # The fields of its data that get a column in a batch. None if it returns text.
    columns: list[Name] | None = None
    model: Name | None = None
    models: dict[Name, ModelConfig] = {}
    # Without one, its steps have a table's default, and its tables keep their own.
    write_policy: WritePolicy | None = None
    max_cost_usd: float | None = Field(default=None, gt=0, strict=True)
    max_total_tokens: Count | None = None
    run_timeout_seconds: Seconds | None = None
    pause_timeout_seconds: Seconds | None = None
    on_pause_timeout: Literal["fail", "assume"] = "fail"

    # What is asked of tables and flows alike. A flow reads sources as a table does, and has no vote, seat or server.
    web: ClassVar[WebConfig] = WebConfig()
    vote: ClassVar[None] = None
    seats: ClassVar[Sequence[Seat]] = ()
    mcp: ClassVar[Mapping[str, McpServer]] = {}

    # One that was read from a stored run has none.
    _function: FlowFunction = PrivateAttr()

    def __call__(self, ctx: Any, task: str) -> Awaitable[Any]:
        """Call the function, as one flow may call another."""
        return self._function(ctx, task)

    @property
    def output_schema(self) -> dict[str, Any] | None:
        return None if self.columns is None else {"properties": {name: {} for name in self.columns}}


# What a run is launched with.
Definition = Table | Flow


@overload
def flow(fn: FlowFunction, /, *, version: int = 1, **options: Unpack[FlowOptions]) -> Flow: ...
@overload
def flow(*, version: int = 1, **options: Unpack[FlowOptions]) -> Callable[[FlowFunction], Flow]: ...
def flow(fn: Any = None, /, *, version: int = 1, **options: Unpack[FlowOptions]) -> Any:
    """Make `async def fn(ctx, task)` a flow, which runs as durably as a table does.

    A run stays with the `version` that it began with. Raise it when a key comes to mean something else.
    """
    fields = {"version": version, **known(options, FlowOptions)}
    return _flow_of(fn, fields) if fn is not None else lambda fn: _flow_of(fn, fields)


def _flow_of(fn: Any, fields: Mapping[str, Any]) -> Flow:
    name = fields.get("name", getattr(fn, "__name__", None))
    if not (inspect.iscoroutinefunction(fn) and _takes_context_and_task(fn)):
        raise InvalidInputError(f"Cannot make a flow of {name or fn!r}. Write it as `async def name(ctx, task)`.")
    found = {"name": name, "description": inspect.getdoc(fn) or "", "columns": _columns_of(return_hint(fn))}
    try:
        made = Flow(**{**found, **fields})
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}." for detail in error.errors()[:5])
        raise InvalidInputError(f"Cannot make a flow of {name or fn!r}. {' '.join(problems)}") from None
    made._function = fn
    return made


def _takes_context_and_task(fn: FlowFunction) -> bool:
    try:
        inspect.signature(fn).bind("ctx", "task")
    except TypeError:
        return False
    return True


def _columns_of(hint: Any) -> list[str] | None:
    if hint is str:
        return None
    if not isinstance(hint, type) or hint is Result:
        return []
    return list(hint.model_fields if issubclass(hint, BaseModel) else getattr(hint, "__annotations__", ()))

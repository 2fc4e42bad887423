"""A Python function as a tool, described by its type hints and its docstring."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args, get_type_hints, overload

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import excerpt
from roundtable.domain.tooling import TOOL_NAME, Risk
from roundtable.models.protocol import ToolSpec
from roundtable.tools.protocol import BadArgumentsError, Invocation, ToolContext
from roundtable.tools.threads import call_function

P = ParamSpec("P")
T = TypeVar("T")

Preview = Callable[[Mapping[str, Any], Invocation], Awaitable[str | None]]


class FunctionTool(Generic[P, T]):
    """A tool that can still be called as the function that it was made from."""

    def __init__(self, fn: Callable[P, T], risk: Risk, name: str | None = None) -> None:
        name = name or getattr(fn, "__name__", "")
        if risk not in get_args(Risk):
            raise InvalidInputError(f"The risk of the tool '{name}' must be 'read', 'write' or 'high'.")
        if not callable(fn) or not re.fullmatch(TOOL_NAME, name):
            raise InvalidInputError(
                f"'{name}' cannot name a tool. Give a function, and a name of up to 64 letters, digits, _ and -."
            )
        self.risk = risk
        self.preview: Preview | None = None
        self.__wrapped__ = fn
        self._hidden: dict[str, type] = {}
        try:
            fields = self._fields(fn)
            self._arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
            schema = self._arguments.model_json_schema()
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            raise InvalidInputError(f"Cannot make a tool of '{name}': {excerpt(str(error), 200)}") from None
        del schema["title"]
        self.spec = ToolSpec(name, inspect.getdoc(fn) or "", schema)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.__wrapped__(*args, **kwargs)

    async def check(self, arguments: Mapping[str, Any], call: Invocation) -> str | None:
        keywords = self._keywords(arguments)
        return await self.preview(keywords, call) if self.preview else None

    async def run(self, arguments: Mapping[str, Any], call: Invocation) -> str:
        keywords = self._keywords(arguments)
        keywords |= {name: call if kind is Invocation else call.context for name, kind in self._hidden.items()}
        return _as_text(await call_function(partial(self.__wrapped__, **keywords)))

    def _fields(self, fn: Callable[..., Any]) -> dict[str, Any]:
        hints = get_type_hints(fn, include_extras=True)
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(fn).parameters.items():
            hint = hints.get(name, Any)
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"its parameter '{name}' cannot be given by name")
            if hidden := {ToolContext, Invocation}.intersection(filter(inspect.isclass, (hint, *get_args(hint)))):
                self._hidden[name] = hidden.pop()
                continue
            default = ... if parameter.default is parameter.empty else parameter.default
            # An alias, since a parameter may be called `json` or `schema`, which pydantic keeps for itself.
            about = default if isinstance(default, FieldInfo) else Field(default)
            fields[f"field_{len(fields)}"] = (Annotated[hint, Field(alias=name)], about)
        return fields

    def _keywords(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            parsed = self._arguments.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()[:5])
            raise BadArgumentsError(f"Bad arguments. {'; '.join(problems)}.") from None
        return {str(field.alias): getattr(parsed, name) for name, field in type(parsed).model_fields.items()}


def _as_text(result: object) -> str:
    """The result as text. This never fails, since a model that read an error might run the tool again."""
    if isinstance(result, str):
        return result
    with suppress(Exception):
        return to_json(result, fallback=str, bytes_mode="base64").decode()
    with suppress(Exception):
        return repr(result)
    return object.__repr__(result)


@overload
def tool(fn: Callable[P, T], /) -> FunctionTool[P, T]: ...
@overload
def tool(*, risk: Risk = "high", name: str | None = None) -> Callable[[Callable[P, T]], FunctionTool[P, T]]: ...
def tool(fn: Any = None, /, *, risk: Risk = "high", name: str | None = None) -> Any:
    """Make a function, sync or async, a tool.

    `risk` is "read" if it changes nothing, "write" for changes that can be undone, and otherwise "high".
    """
    return FunctionTool(fn, risk, name) if fn is not None else lambda fn: FunctionTool(fn, risk, name)

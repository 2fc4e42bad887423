"""What a step or a flow returns, as JSON and back."""

import json
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from pydantic import BaseModel, PydanticSchemaGenerationError, TypeAdapter, ValidationError

from roundtable.domain import limits
from roundtable.domain.hints import return_hint
from roundtable.domain.text import clean_json, clean_text, excerpt

_SCALARS = (str, int, float, bool, type(None))


class Written(NamedTuple):
    text: str
    # Whether it takes the step's type hint to read it.
    is_typed: bool = False


def write(value: Any, fn: Callable[..., Any]) -> Written:
    """A step's result as JSON. Raises `ValueError`, with the cause, if it would not come back as it went in."""
    try:
        unfit = "no return type hint brings it back as it went in"
        if not _is_plain(value) and (hint := return_hint(fn)) is not None:
            try:
                text = _typed(value, hint)
            except Exception as error:  # The user's validators and comparisons run here.
                unfit = f"its return type hint does not bring it back as it went in: {excerpt(_cause(error), 200)}"
            else:
                return _within_limit(Written(text, is_typed=True))
        text = _as_json(value, partial(_refuse, unfit))
        _refuse_other_keys(unfit, value)
        return _within_limit(Written(text))
    except RecursionError:
        raise ValueError("it contains itself, or is nested too deeply") from None


def read(written: Written, fn: Callable[..., Any]) -> Any:
    """Raises `ValueError` if the step's hint has changed, and the record no longer fits it."""
    if written.is_typed and (hint := return_hint(fn)) is not None:
        return _adapter(hint).validate_json(written.text)
    return json.loads(written.text)


def data_of(value: Any) -> Any:
    """What a flow returned, as JSON data, in which pydantic models and dataclasses are objects. Raises `ValueError`."""
    try:
        return clean_json(json.loads(_within_limit(Written(_as_json(value, _as_object))).text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    return all(map(_is_plain, value)) if type(value) is list else type(value) in _SCALARS


def _typed(value: Any, hint: Any) -> str:
    """The JSON from which the hint makes the same value again. Raises the reason if there is none."""
    adapter = _adapter(hint)
    problems = []
    for by_alias in (True, False):
        text = adapter.dump_json(value, by_alias=by_alias, round_trip=True, warnings=False).decode()
        try:
            if (back := adapter.validate_json(text)) == value:
                return text
            problems.append(ValueError(f"it would come back as {back!r}"))
        except ValueError as error:
            problems.append(error)
    _as_json(adapter.dump_python(value, warnings=False), str)  # This names a NaN, which pydantic writes as null.
    raise problems[0]


def _cause(error: Exception) -> str:
    if isinstance(error, PydanticSchemaGenerationError):
        return "pydantic does not know that type"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return ": ".join([*map(str, first["loc"]), first["msg"]])
    if "utf-8" in str(error):
        return "it holds bytes that are not text. Return them in base64, or write a file and return its path"
    return str(error)


def _adapter(hint: Any) -> TypeAdapter[Any]:
    try:
        return _cached_adapter(hint)
    except TypeError:  # It cannot be hashed.
        return TypeAdapter(hint)


_cached_adapter: Callable[[Any], TypeAdapter[Any]] = lru_cache(256)(TypeAdapter)


def _as_json(value: Any, default: Callable[[Any], Any]) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=default)
    except TypeError as error:
        raise ValueError(excerpt(str(error), 400)) from None
    except ValueError as error:
        raise ValueError("it holds NaN or infinity" if "Out of range" in str(error) else str(error)) from None
    # Escaped, half of a surrogate pair can be stored.
    return text if clean_text(text) == text else json.dumps(value, default=default)


def _as_object(value: Any) -> Any:
    if isinstance(value, BaseModel) or is_dataclass(value):
        return _adapter(type(value)).dump_python(value, mode="json")
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


def _refuse(unfit: str, value: Any) -> Any:
    raise TypeError(f"a value of type {type(value).__name__} is not JSON, and {unfit}")


def _refuse_other_keys(unfit: str, value: Any) -> None:
    """JSON would turn the key 2020 into "2020", and the flow would not find it."""
    if isinstance(value, dict):
        if others := [key for key in value if not isinstance(key, str)]:
            raise ValueError(f"the key {others[0]!r} is not text, and {unfit}")
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        _refuse_other_keys(unfit, item)


def _within_limit(written: Written) -> Written:
    if len(written.text) > limits.STEP_RESULT_CHARS:
        raise ValueError(f"it has {len(written.text):,} characters, and the limit is {limits.STEP_RESULT_CHARS:,}")
    return written

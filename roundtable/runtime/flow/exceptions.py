"""A step's exception on record, so that a flow that caught it takes the same way when it runs again."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import clean_text, clip

_MESSAGE_CHARS = 4_000


class _Response(NamedTuple):
    status_code: int


def message_of(error: BaseException) -> str:
    """The exception as the last line of its traceback has it."""
    return ": ".join(filter(None, [type(error).__name__, _text_of(error)]))


def lacks_attribute(error: BaseException) -> bool:
    """Whether this came of reading what an exception, or its response, does not have."""
    return isinstance(error, AttributeError) and isinstance(error.obj, Exception | _Response)


def written(error: Exception) -> dict[str, Any]:
    """The exception's classes and text, and those of its arguments and attributes that are JSON."""
    state = vars(error)
    if isinstance(error, OSError) and error.filename is not None:
        state = state | {"filename": error.filename}
    if isinstance(error, ValidationError):
        state = {"title": error.title, "errors": error.errors(include_input=False, include_context=False)}
    args = _storable(dict(enumerate(error.args)))
    record: dict[str, Any] = {
        "classes": [_name_of(cls) for cls in type(error).__mro__ if issubclass(cls, Exception)],
        "text": _text_of(error),
        "args": [args.get(place) for place in range(len(error.args))],
        "attributes": _storable(state),
    }
    if isinstance(error, ExceptionGroup):
        record["group"] = {"message": clean_text(error.message), "members": list(map(written, error.exceptions))}
    # HTTP clients tell their errors apart by this. The rest of a response may hold secrets.
    if isinstance(status := getattr(state.get("response"), "status_code", None), int):
        record["status_code"] = status
    return record


def restored(record: Mapping[str, Any]) -> Exception:
    """An exception of the recorded class, or of the nearest of its bases that can be made. Nothing is imported."""
    classes = [cls for cls in _subclasses(Exception) if cls.__module__ != __name__]
    exact = {_name_of(cls): cls for cls in classes}
    # A script's classes are in `__main__` for one process, and in a module of its name for a worker.
    in_any_module = {cls.__qualname__: cls for cls in classes}
    for name in record["classes"]:
        with suppress(Exception):
            return _made(exact.get(name) or in_any_module[name.partition(":")[2]], record)
    return Exception(record["text"])


def _made(cls: type[Exception], record: Mapping[str, Any]) -> Exception:
    attributes = record["attributes"]
    if cls is ValidationError:
        details = [
            InitErrorDetails(type=PydanticCustomError(one["type"], one["msg"]), loc=tuple(one["loc"]), input=None)
            for one in attributes["errors"]
        ]
        return ValidationError.from_exception_data(attributes["title"], details)
    error = _instance(cls, record)
    if _text_of(error) == record["text"]:
        return error
    # Its text came from something that was not kept.
    alike = type(cls.__name__, (cls,), {"__str__": lambda _: record["text"], "__module__": __name__})
    return _instance(alike, record)


def _instance(cls: type[Exception], record: Mapping[str, Any]) -> Exception:
    args = record["args"]
    if group := record.get("group"):
        args = [group["message"], list(map(restored, group["members"]))]
    try:
        error = cls(*args)
    except Exception:  # Its constructor takes other arguments than it passes on.
        error = cls.__new__(cls)
    object.__setattr__(error, "args", tuple(args))  # It may be a frozen dataclass.
    vars(error).update(record["attributes"])
    if isinstance(error, OSError) and "filename" in vars(error):
        error.filename = vars(error).pop("filename")
    if "status_code" in record:
        vars(error)["response"] = _Response(record["status_code"])
    return error


def _storable(values: Mapping[Any, Any]) -> dict[Any, Any]:
    kept = {}
    for name, value in values.items():
        with suppress(InvalidInputError):
            kept[name] = inputs.json_data("value", value, limits.METADATA_CHARS)
    return kept


def _text_of(error: BaseException) -> str:
    with suppress(Exception):
        return clean_text(clip(str(error), _MESSAGE_CHARS))
    return ""


def _name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _subclasses(cls: type[Exception]) -> Iterator[type[Exception]]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _subclasses(subclass)

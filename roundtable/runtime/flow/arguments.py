"""A step's arguments: as a hash that a fork or a replay compares, and as a person sees them before approving."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from roundtable.domain.text import clean_json
from roundtable.tools.protocol import ToolContext

_HIDDEN = "<deps>"
# A shorter text is no secret, and would be found within ordinary words.
_SECRET_CHARS = 6
# Room for the levels that a pause puts around an argument.
_NESTING = 8


class HiddenDeps:
    """Writes arguments as JSON, without `deps` or what it holds directly, since those are never stored."""

    def __init__(self, deps: Any) -> None:
        parts = [deps, *(deps if isinstance(deps, Mapping) else _attributes(deps)).values()]
        self._ids = {id(part) for part in parts if not isinstance(part, str | int | float | None)}
        texts = (part for part in parts if isinstance(part, str) and len(part) >= _SECRET_CHARS)
        self._texts = [json.dumps(text)[1:-1] for text in texts]

    def hash_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        parts = [*map(self._written, args), *(f"{name}={self._written(kwargs[name])}" for name in sorted(kwargs))]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]

    def by_name(self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names: list[str] = []
        with suppress(TypeError, ValueError):  # Not every built-in function has a signature.
            parameters = inspect.signature(fn).parameters.values()
            names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
        names += [f"argument {number}" for number in range(len(names) + 1, len(args) + 1)]
        given = [*zip(names, args, strict=False), *kwargs.items()]
        return {name: self._shown(value) for name, value in given if not isinstance(value, ToolContext)}

    def _shown(self, value: Any) -> Any:
        text = self._written(value)
        try:
            return clean_json(json.loads(text), depth=_NESTING)
        except ValueError:
            return text

    def _written(self, value: Any) -> str:
        try:
            text = json.dumps(_HIDDEN if id(value) in self._ids else value, default=self._plain)
        except (TypeError, ValueError, RecursionError):
            text = json.dumps(_by_type(value))
        for secret in self._texts:
            text = text.replace(secret, _HIDDEN)
        return text

    def _plain(self, value: Any) -> Any:
        if id(value) in self._ids:
            return _HIDDEN
        if isinstance(value, BaseModel) or is_dataclass(value):
            return _attributes(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=self._written)
        is_its_text = isinstance(value, bytes | date | time | timedelta | Decimal | Enum | PurePath | UUID)
        return str(value) if is_its_text else _by_type(value)


def _attributes(value: Any) -> Mapping[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return getattr(value, "__dict__", {})


def _by_type(value: Any) -> str:
    return f"<{type(value).__name__}>"

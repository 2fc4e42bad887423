"""Reading the type hints of a user's function."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints


def innermost(fn: Callable[..., Any]) -> Callable[..., Any]:
    """The function within any decorators and partials."""
    fn = inspect.unwrap(fn)
    return innermost(fn.func) if isinstance(fn, partial) else fn


def return_hint(fn: Callable[..., Any]) -> Any:
    """What the function says that it returns, or None if it does not say, or names a type that cannot be found."""
    fn = innermost(fn)
    if isinstance(fn, type):
        return fn
    with suppress(NameError, TypeError, ValueError, KeyError, AttributeError):
        function = fn if inspect.isroutine(fn) else type(fn).__call__
        # Alone, since the hint of a parameter may name what only a type checker imports.
        alone = SimpleNamespace(__annotations__={"return": function.__annotations__["return"]})
        nearby = inspect.getclosurevars(function).nonlocals
        return get_type_hints(alone, function.__globals__, dict(nearby), include_extras=True)["return"]
    return None

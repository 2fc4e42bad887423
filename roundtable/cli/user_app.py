"""Getting the user's own Roundtable from `--app module:factory`."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

import roundtable
from roundtable.cli.stopping import interruptible
from roundtable.domain.errors import InvalidInputError, RoundtableError, nearest
from roundtable.domain.urls import without_password


async def load_app(app: str, db: str) -> "roundtable.Roundtable":
    with interruptible():
        found = _find(app)
        if callable(found):
            with _reporting_errors(f"--app {app} failed"):
                found = _call(found, db)
    if inspect.isawaitable(found):
        with _reporting_errors(f"--app {app} failed"):
            found = await found
    if not isinstance(found, roundtable.Roundtable):
        raise InvalidInputError(
            f"--app {app} gave {type(found).__name__}. Name a Roundtable, or a function that returns one."
        )
    return found


def _find(app: str) -> Any:
    module_name, _, name = app.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), *name.split(".")]):
        raise InvalidInputError(f"--app takes module:factory, such as myapp:make_roundtable, not '{app}'.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    with _reporting_errors(f"--app cannot import '{module_name}'"):
        module = import_module(module_name)
    try:
        return attrgetter(name)(module)
    except AttributeError:
        public = [known for known in vars(module) if not known.startswith("_")]
        raise InvalidInputError(f"--app: the module '{module_name}' has no '{name}'. {nearest(name, public)}") from None


def _call(factory: Any, db: str) -> Any:
    first = next(iter(inspect.signature(factory).parameters.values()), None)
    if first is None or first.kind is first.VAR_KEYWORD:
        return factory()
    return factory(**{first.name: db}) if first.kind is first.KEYWORD_ONLY else factory(db)


@contextmanager
def _reporting_errors(what: str) -> Iterator[None]:
    """Report an error in the user's code by its last line, in place of a traceback."""
    try:
        yield
    except RoundtableError:
        raise
    except (Exception, SystemExit) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_theirs = last.filename != __file__ and not last.filename.startswith("<")
        place = f" ({last.filename}, line {last.lineno})" if is_theirs else ""
        raise InvalidInputError(f"{what}: {type(error).__name__}: {without_password(str(error))}{place}.") from None

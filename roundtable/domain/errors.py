"""The one tree of errors. Callers tell them apart by `code`."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

# Faults of a model's set-up or account. They meet every call alike, until somebody mends them.
SETUP_FAULTS = ("bad_key", "quota_exceeded", "unknown_model")


class RoundtableError(Exception):
    """Anything that Roundtable refuses or cannot do. The message names the cause and what to do."""

    code = "error"
    # Over HTTP. What has no class of its own is a failure of something that Roundtable depends on.
    status = 424

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code


class NotFoundError(RoundtableError):
    """No such thing, or it is someone else's."""

    code = "not_found"
    status = 404


class InvalidInputError(RoundtableError):
    """What the caller gave cannot be used. Nothing was changed."""

    code = "invalid_input"
    status = 422


class InvalidTableError(InvalidInputError):
    code = "invalid_table"


class TooLargeError(InvalidInputError):
    code = "too_large"
    status = 413


class SetupError(InvalidInputError):
    """This process lacks something that the run needs: a model, a tool, a key, an extra or its workspace."""


class ConflictError(RoundtableError):
    """The request is well formed, but does not fit what is stored."""

    code = "conflict"
    status = 409


class UnauthorizedError(RoundtableError):
    code = "unauthorized"
    status = 401


class ForbiddenError(RoundtableError):
    """The caller may see it, but not do this."""

    code = "forbidden"
    status = 403


class RateLimitedError(RoundtableError):
    code = "rate_limited"
    status = 429

    def __init__(self, message: str, *, code: str | None = None, retry_after: float = 1) -> None:
        super().__init__(message, code=code)
        self.retry_after = retry_after


class StorageError(RoundtableError):
    """The database cannot be opened, read or written."""

    code = "storage_error"
    status = 503


def disk_code(error: OSError) -> str | None:
    """The code for a write that failed for lack of room."""
    return "disk_full" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else None


def missing_extra(extra: str, needed_for: str) -> SetupError:
    return SetupError(
        f"{needed_for} needs the '{extra}' extra. In a clone of Roundtable, run: pip install \".[{extra}]\"",
        code="missing_extra",
    )


def how_to_give(keyword: str) -> str:
    """A sentence on how something of the user's own code reaches Roundtable, whose argument for it is `keyword`."""
    return f"If it is one of your own {keyword}, give it to Roundtable({keyword}=...), and to a command with --app."


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that a mistyped one is most like, whatever their case."""
    by_lower = {name.lower(): name for name in known}
    return next((by_lower[name] for name in get_close_matches(word[:200].lower(), by_lower, n=1, cutoff=0.5)), None)


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest name, or else all."""
    names = sorted(known)
    if close := closest(word, names):
        return f"Did you mean '{close}'?"
    return f"Known: {', '.join(names)}." if names else ""

"""From what a server answers to the error that a local call would have raised."""

from contextlib import suppress
from typing import TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from roundtable.domain import errors
from roundtable.domain.errors import InvalidInputError, RateLimitedError, RoundtableError
from roundtable.domain.text import excerpt

M = TypeVar("M", bound=BaseModel)

_SETUP_CODES = (
    "missing_extra",
    "missing_key",
    "missing_workspace",
    "no_batch_api",
    "unknown_model",
    "unknown_price",
    "unknown_tool",
)
_BY_CODE: dict[str, type[RoundtableError]] = {
    "invalid_table": errors.InvalidTableError,
    "closed": RoundtableError,
    **dict.fromkeys(_SETUP_CODES, errors.SetupError),
}
_BY_STATUS: dict[int, type[RoundtableError]] = {
    kind.status: kind
    for kind in (
        errors.UnauthorizedError,
        errors.ForbiddenError,
        errors.NotFoundError,
        errors.ConflictError,
        errors.TooLargeError,
        errors.InvalidInputError,
        errors.StorageError,
    )
}
PASSING = (429, 502, 503, 504)


class _Problem(BaseModel):
    code: str
    detail: str


def error_of(response: httpx2.Response, url: str, secret: str) -> RoundtableError:
    status = response.status_code
    try:
        problem = _Problem.model_validate_json(response.content)
        code = problem.code
        message = problem.detail.replace(secret, "[the key]")
    except ValidationError:
        # A proxy's page may repeat the request's headers, so none of it is shown.
        code = {413: "too_large", 429: "rate_limited"}.get(status, "unreachable" if status in PASSING else "")
        message = f"{url} answered {status} {httpx2.codes.get_reason_phrase(status)}".strip() + "."
        if code in ("", "unreachable"):
            advice = "The server behind it may be down." if code else "Is that a Roundtable server's address?"
            return RoundtableError(f"{message} {advice}", code=code or "bad_response")
    if status == RateLimitedError.status:
        return RateLimitedError(message, code=code, retry_after=retry_after(response) or 1)
    return _BY_CODE.get(code, _BY_STATUS.get(status, RoundtableError))(message, code=code)


def retry_after(response: httpx2.Response) -> int:
    with suppress(ValueError):
        return max(0, int(response.headers.get("retry-after", "")))
    return 0


def parsed(model: type[M], content: str | bytes) -> M:
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = excerpt(": ".join([*map(str, first["loc"]), first["msg"]]), 200)
        raise bad_response(f"what it sent cannot be read ({cause})") from None


def bad_response(cause: str) -> RoundtableError:
    message = f"The server does not answer as Roundtable does: {cause}. Check the URL, and both versions."
    return RoundtableError(message, code="bad_response")


def not_remote(what: str, instead: str = "Do it on the server, with its database.") -> InvalidInputError:
    return InvalidInputError(f"{what} does not work over HTTP. {instead}", code="not_remote")

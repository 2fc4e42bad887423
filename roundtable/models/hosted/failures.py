"""Every way that a call can fail, as a `ModelError` that holds no key."""

import json
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import httpx2
from pydantic_ai import exceptions as ai

from roundtable.domain.text import clean_text, excerpt
from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.protocol import BilledError, ConnectError, ModelError, Reply
from roundtable.models.vision import CANNOT_SEE

# Self-hosted servers say these in their own words, and some with a 500.
_OVERFLOW = re.compile(
    r"exceed_context_size|context (size|length|window) (has been |is |was )?exceeded"
    r"|exceeds? (the )?(\w+ )?context|maximum context length|prompt is too long",
    re.IGNORECASE,
)
# A request that alone exceeds the limit on tokens a minute. It comes as a 429 or a 413, and never passes.
_TOO_LARGE = re.compile(r"request too large for .*tokens per", re.IGNORECASE)
_OUT_OF_BUDGET = re.compile(
    r"(budget|key|spend(ing)?) limit (exceeded|reached)|credit balance is too low", re.IGNORECASE
)
# Google and xAI refuse a key with a 400, and Anthropic a closed account.
_BAD_KEY = re.compile(
    r"api key (has )?expired|api key not valid|incorrect api key|organization has been disabled", re.IGNORECASE
)
# What a proxy or a firewall sends in the server's place. The second is Traefik's, while the server restarts.
_WEB_PAGE = re.compile(r"\s*(<!doctype html|<html|404 page not found)", re.IGNORECASE)
_TITLE = re.compile(r"<title>([^<]+)</title>", re.IGNORECASE)
# A timeout, a conflict, too early, Groq's lack of capacity, and Google's own cancelling of a call.
_PASSING_STATUSES = (408, 409, 425, 498, 499)
# How servers say that a model takes no pictures, with any status.
_NO_PICTURES = re.compile(
    r"(image|vision|multi-?modal)[\w ]{0,30} (is|are) (not|only) (supported|enabled)"
    r"|(not|n't|that) supports? (image|vision|multi-?modal)|not a (multi-?modal|vision) model"
    r"|unknown variant .image_url|at most 0 image|content must be a string|missing data required for image",
    re.IGNORECASE,
)
_RETRY_DELAY = re.compile(r"""retryDelay\W{1,4}(\d{1,9}(\.\d+)?)s""")
# Servers echo keys, whole or with the middle starred out.
_KEY_LIKE = re.compile(r"\b(sk-|AIza|Bearer )[\w*.-]{8,}|[\w-]+\*{3,}[\w-]*")


def explain(error: Exception, endpoint: Endpoint, billed: Reply | None = None) -> ModelError:
    """The failure in our words. `billed` is what the call used, if the provider charges for it all the same."""
    code, problem, retryable = _diagnose(error, endpoint)
    status = f"HTTP {number}: " if (number := _status(error)) else ""
    detail = _detail(error)
    is_page = is_web_page(detail)
    if is_page and (title := _TITLE.search(detail)):
        detail = title[1].strip()
    message = f"The model '{endpoint.name}' {problem} ({status}{redact(detail, endpoint.key)})"
    if is_page and number in (403, 404):
        return ConnectError(message, code=code, retryable=True)
    retry_after = _retry_after(error) if retryable else None
    if billed is not None:
        return BilledError(message, billed, code=code, retryable=retryable, retry_after=retry_after)
    kind = ConnectError if code == ConnectError.code and _found_nobody(error) else ModelError
    return kind(message, code=code, retryable=retryable, retry_after=retry_after)


def is_web_page(body: str) -> bool:
    return _WEB_PAGE.match(body) is not None


def as_the_body_says(error: Exception, response: httpx2.Response | None) -> Exception:
    """The error that came with a 200, in place of whatever a library raised when it took that for a reply."""
    if response and response.is_success and not isinstance(error, ai.ModelAPIError | ai.ContentFilterError):
        with suppress(ValueError, RecursionError, httpx2.ResponseNotRead):
            if isinstance(body := response.json(), dict) and body.get("error"):
                return ai.ModelAPIError("", str(body["error"]), body=body)
    return error


def may_be_about_schema(error: Exception, status: int | None) -> bool:
    """Whether the same request might pass without its schema. `status` is None if no response came.

    Servers word this in too many ways to match, and some schemas fail before they are sent.
    """
    if _overflowed(error) or _is_out_of_quota(error) or _takes_no_pictures(error):
        return False
    if _is_bad_key(error) or isinstance(error, ai.ModelNotFoundError):
        return False
    if status is None and isinstance(error, ai.ModelRequestRejectedError | ValueError):
        return True
    return isinstance(error, ai.UserError) or _status(error) in (400, 422)


def asks_for_responses_api(error: Exception) -> bool:
    """Whether chat completions refused tools together with reasoning, as they do for OpenAI's newer models."""
    is_refusal = isinstance(error, ai.ModelRequestRejectedError)
    return is_refusal and re.search(r"tools.*(/v1/responses|OpenAIResponsesModel)", _detail(error)) is not None


def timed_out(error: Exception) -> bool:
    """Whether we stopped waiting for the reply, at the `timeout` of the settings."""
    return any(isinstance(cause, httpx2.ReadTimeout) for cause in _causes(error))


def was_cut_off(error: Exception) -> bool:
    """Whether the connection broke after the request was sent, or a gateway gave up waiting for the model."""
    return (_lost_connection(error) and not _never_connected(error)) or _status(error) in (504, 524)


def _never_connected(error: Exception) -> bool:
    return isinstance(error, ai.ModelConnectionError) and error.phase != "read" and not _status(error)


def _lost_connection(error: Exception) -> bool:
    return isinstance(error, ai.ModelConnectionError | httpx2.TransportError) and not _status(error)


def redact(text: str, key: str | None) -> str:
    # A key of a few letters is a placeholder, and replacing it would mangle ordinary words.
    if key and len(key) > 4:
        text = text.replace(key, "[key]")
    # Cut first, or a huge body would keep the pattern busy.
    return excerpt(_KEY_LIKE.sub("[key]", clean_text(text[:2000])), 400)


def _diagnose(error: Exception, endpoint: Endpoint) -> tuple[str, str, bool]:
    """The code, what to tell the user, and whether another try may help."""
    status = _status(error)
    address = endpoint.address
    if over_a_limit := _diagnose_limits(error):
        return over_a_limit
    if _takes_no_pictures(error):
        return CANNOT_SEE, "takes no pictures.", False
    if _is_bad_key(error):
        advice = f"Check {endpoint.key_variable}." if endpoint.key_variable else "Name its variable in api_key_env."
        return "bad_key", f"needs a key that {address} accepts. {advice}", False
    if isinstance(error, ai.ModelNotFoundError) or status == 404:
        return "unknown_model", f"was not found at {address}. Check the name and the address.", False
    if _never_connected(error):
        return "model_unreachable", f"cannot be reached at {address}. Check that it is up.", True
    if _lost_connection(error):
        return "model_error", f"lost its connection to {address} before the reply was whole.", True
    if asks_for_responses_api(error):
        return "model_error", f"takes tools with reasoning only by the Responses API, which {address} lacks.", False
    if _refused(error):
        return "model_error", "refused the request.", False
    return "model_error", "failed to give a usable reply.", True


def _diagnose_limits(error: Exception) -> tuple[str, str, bool] | None:
    if _metadata(error).get("limit_source") == "openrouter_in_flight_budget":
        return "rate_limited", "has more calls in flight than its credit covers.", True
    if _TOO_LARGE.search(_detail(error)):
        return "context_overflow", "was sent more than its limit of tokens a minute. Try a lower max_tokens.", False
    if _is_out_of_quota(error):
        return "quota_exceeded", "has used up its quota or credit. Check the account's billing.", False
    if isinstance(error, ai.ModelRateLimitError) or 429 in (_status(error), _code_in_body(error)):
        return "rate_limited", "is over its rate limit.", True
    if _overflowed(error):
        return "context_overflow", "was sent more than its context holds.", False
    return None


def _takes_no_pictures(error: Exception) -> bool:
    detail = _detail(error)[:2000]
    return _NO_PICTURES.search(detail) is not None and not re.search("image (format|type)", detail, re.IGNORECASE)


def _refused(error: Exception) -> bool:
    if isinstance(error, ai.UserError | ai.ContentFilterError):
        return True
    if status := _status(error):
        return status < 500 and status not in _PASSING_STATUSES
    # pydantic-ai refuses some requests without sending them.
    if isinstance(error, ai.ModelRequestRejectedError) and not isinstance(error, ai.ModelHTTPError):
        return not error.in_stream
    return "content_filter" in _detail(error)


def _is_bad_key(error: Exception) -> bool:
    if isinstance(error, ai.ModelAuthenticationError) or 401 in (_status(error), _code_in_body(error)):
        return True
    return _status(error) == 400 and _BAD_KEY.search(_detail(error)) is not None


def _is_out_of_quota(error: Exception) -> bool:
    if isinstance(error, ai.ModelQuotaExceededError) or _status(error) == 402:
        return True
    if _code_in_body(error) in (402, "insufficient_quota"):
        return True
    return _status(error) in (400, 403) and _OUT_OF_BUDGET.search(_detail(error)) is not None


def _found_nobody(error: Exception) -> bool:
    """Whether the connection was refused or the host is unknown, as with a mistyped address."""
    return any(isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in _causes(error))


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    for member in getattr(error, "exceptions", ()):  # One for each of a host's addresses.
        yield from _causes(member)
    if cause := error.__cause__ or error.__context__:
        yield from _causes(cause)


def _overflowed(error: Exception) -> bool:
    return isinstance(error, ai.ModelContextWindowExceededError) or (
        isinstance(error, ai.ModelAPIError) and _OVERFLOW.search(_detail(error)) is not None
    )


def _status(error: Exception) -> int | None:
    """The response's real status. pydantic-ai makes one up for an error inside a stream."""
    return error.status_code if isinstance(error, ai.ModelHTTPError) and not error.in_stream else None


def _code_in_body(error: Exception) -> object:
    """The code of an error that came with a 200, as a gateway's does once it has sent its head."""
    match getattr(error, "body", None):
        case {"error": {"code": code}} if not _status(error):
            return code
    return None


def _retry_after(error: Exception) -> float | None:
    if not isinstance(error, ai.ModelAPIError):
        return None
    header = (getattr(error, "headers", None) or {}).get("retry-after", "")
    if error.retry_after is None and re.fullmatch(r"\d{1,9}\.\d+", header):
        return float(header)  # Not standard, but sent.
    # Gemini says it in the body.
    if error.retry_after is None and (delay := _RETRY_DELAY.search(str(getattr(error, "body", "")))):
        return float(delay[1])
    return error.retry_after


def _detail(error: Exception) -> str:
    """The server's own words, if it gave any."""
    body = _words_in(getattr(error, "body", None))
    if raw := _metadata(error).get("raw"):  # OpenRouter itself says only "Provider returned error".
        with suppress(ValueError, TypeError, RecursionError):
            raw = json.loads(raw)
        return f"{body}: {_words_in(raw)}"
    if isinstance(error, ai.ModelHTTPError):
        return str(body or "no reason given")
    if isinstance(error, ai.ModelConnectionError):
        cause: BaseException = error
        while cause.__cause__ and str(cause.__cause__):
            cause = cause.__cause__
        return str(cause)
    if isinstance(error, ai.AgentRunError | ai.UserError):
        return body if isinstance(body, str) and body else error.message
    return f"{type(error).__name__}: {error}"


def _words_in(body: object) -> object:
    while isinstance(body, Mapping) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return body


def _metadata(error: Exception) -> Mapping[str, Any]:
    """What OpenRouter adds to an error."""
    match getattr(error, "body", None):
        case {"metadata": Mapping() as metadata} | {"error": {"metadata": Mapping() as metadata}}:
            return metadata
    return {}

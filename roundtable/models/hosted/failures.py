"""Every way that a call can fail, as a `ModelError` that holds no key."""

import re
from collections.abc import Mapping

import httpx2
from pydantic_ai import exceptions as ai

from roundtable.domain.text import clean_text, excerpt
from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.protocol import ModelError

# Self-hosted servers say these in their own words, and some with a 500.
_OVERFLOW = re.compile(
    r"exceed_context_size|context (size|length|window) (has been |is |was )?exceeded"
    r"|exceeds? (the )?(\w+ )?context|maximum context length|prompt is too long",
    re.IGNORECASE,
)
# Servers echo keys, whole or with the middle starred out.
_KEY_LIKE = re.compile(r"\b(sk-|AIza|Bearer )[\w*.-]{8,}|[\w-]+\*{3,}[\w-]*")


def explain(error: Exception, endpoint: Endpoint) -> ModelError:
    code, problem, retryable = _diagnose(error, endpoint)
    status = f"HTTP {number}: " if (number := _status(error)) else ""
    return ModelError(
        f"The model '{endpoint.name}' {problem} ({status}{redact(_detail(error), endpoint.key)})",
        code=code,
        retryable=retryable,
        retry_after=_retry_after(error) if retryable else None,
    )


def may_be_about_schema(error: Exception) -> bool:
    """Whether the same request might pass without its schema. Servers word this in too many ways to match."""
    if isinstance(error, ai.ModelContextWindowExceededError | ai.ModelQuotaExceededError) or _overflowed(error):
        return False
    if isinstance(error, ai.ModelAuthenticationError | ai.ModelNotFoundError):
        return False
    return isinstance(error, ai.UserError) or _status(error) in (400, 422)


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
    if isinstance(error, ai.ModelQuotaExceededError) or status == 402:
        return "quota_exceeded", "has used up its quota or credit. Check the account's billing.", False
    if isinstance(error, ai.ModelRateLimitError) or status == 429:
        return "rate_limited", "is over its rate limit.", True
    if _overflowed(error):
        return "context_overflow", "was sent more than its context holds.", False
    if isinstance(error, ai.ModelAuthenticationError) or status == 401:
        advice = f"Check {endpoint.key_variable}." if endpoint.key_variable else "Name its variable in api_key_env."
        return "bad_key", f"needs a key that {address} accepts. {advice}", False
    if isinstance(error, ai.ModelNotFoundError) or status == 404:
        return "unknown_model", f"was not found at {address}. Check the name and the address.", False
    if isinstance(error, ai.ModelConnectionError) and error.phase != "read" and not status:
        return "model_unreachable", f"cannot be reached at {address}. Check that it is up.", True
    if isinstance(error, ai.ModelConnectionError | httpx2.TransportError) and not status:
        return "model_error", f"lost its connection to {address} before the reply was whole.", True
    if _refused(error):
        return "model_error", "refused the request.", False
    return "model_error", "failed to give a usable reply.", True


def _refused(error: Exception) -> bool:
    if isinstance(error, ai.UserError | ai.ContentFilterError):
        return True
    if status := _status(error):
        return status < 500 and status not in (408, 409)
    return "content_filter" in _detail(error)


def _overflowed(error: Exception) -> bool:
    return isinstance(error, ai.ModelContextWindowExceededError) or (
        isinstance(error, ai.ModelAPIError) and _OVERFLOW.search(_detail(error)) is not None
    )


def _status(error: Exception) -> int | None:
    """The response's real status. pydantic-ai makes one up for an error inside a stream."""
    return error.status_code if isinstance(error, ai.ModelHTTPError) and not error.in_stream else None


def _retry_after(error: Exception) -> float | None:
    if not isinstance(error, ai.ModelAPIError):
        return None
    header = (getattr(error, "headers", None) or {}).get("retry-after", "")
    if error.retry_after is None and re.fullmatch(r"\d{1,9}\.\d+", header):
        return float(header)  # Not standard, but sent.
    return error.retry_after


def _detail(error: Exception) -> str:
    """The server's own words, if it gave any."""
    body = getattr(error, "body", None)
    while isinstance(body, Mapping) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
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

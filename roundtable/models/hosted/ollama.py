"""What Ollama does without a word: it cuts a long prompt, and ignores some settings."""

from urllib.parse import urlsplit

from pydantic_ai.messages import ModelResponse

from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.protocol import ModelRequest

_USUAL_PORT = 11434
_IGNORED_SETTINGS = ("num_ctx", "top_k")
_SMALLEST_CONTEXT_TOKENS = 2048
# Ordinary text has about four.
_MOST_CHARS_IN_A_TOKEN = 6


def is_ollama(endpoint: Endpoint, response: ModelResponse) -> bool:
    return (
        (response.provider_details or {}).get("system_fingerprint") == "fp_ollama"
        or endpoint.name.startswith("ollama:")
        or urlsplit(endpoint.model.base_url or "").port == _USUAL_PORT
    )


def ollama_warnings(request: ModelRequest, response: ModelResponse, name: str) -> tuple[str, ...]:
    warnings = []
    if _was_cut(request, response.usage.input_tokens):
        warnings.append(
            f"Ollama seems to have cut the prompt of {request.agent_id}, so '{name}' read only a part of it. "
            "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and give the model that number as context_tokens."
        )
    given = {*request.settings, *(request.settings.get("extra_body") or ())}
    if ignored := [setting for setting in _IGNORED_SETTINGS if setting in given]:
        warnings.append(
            f"Ollama ignores {' and '.join(ignored)} in the settings of '{name}'. Set such options in a Modelfile, "
            "or the size of the context with OLLAMA_CONTEXT_LENGTH."
        )
    return tuple(warnings)


def _was_cut(request: ModelRequest, read: int) -> bool:
    """Whether it read far fewer tokens than were sent, or fewer and just as many as a context holds."""
    chars = sum(len(message.content) for message in request.messages)
    if not read or chars < _SMALLEST_CONTEXT_TOKENS * 4:
        return False
    fills_a_context = any(abs(read - (_SMALLEST_CONTEXT_TOKENS << doublings)) <= 2 for doublings in range(8))
    return read * (4 if fills_a_context else _MOST_CHARS_IN_A_TOKEN) < chars

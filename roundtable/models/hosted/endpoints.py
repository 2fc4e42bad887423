"""Where a model's requests go, in which protocol, and with which key."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model, known_model_names
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class
from pydantic_ai.providers.openai import OpenAIProvider

from roundtable.domain.errors import SetupError, how_to_give, missing_extra, nearest
from roundtable.models.hosted.compatible import compatible_model
from roundtable.models.hosted.keys import read_key
from roundtable.models.hosted.transport import client_for, report_response, use_aiohttp

# Any other word before a colon is part of the name, as in Ollama's "mistral:7b".
_CHAT_PREFIXES = ("openai", "openai-chat", "ollama", "vllm", "litellm")
# Given no key, each SDK would look for its own in the environment. This one is never sent.
_NO_KEY = "none"


@dataclass(frozen=True, slots=True)
class Endpoint:
    name: str
    model: Model
    key: str | None = field(default=None, repr=False)
    key_variable: str | None = None
    # Set for a custom address only: its client, and the headers that carry its key.
    client: httpx2.AsyncClient | None = None
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def address(self) -> str:
        """Without any login or query, which a provider's own variable may have added."""
        url = httpx2.URL(self.model.base_url or "")
        return str(url.copy_with(userinfo=b"", query=None)).rstrip("/") or self.model.system

    def responses_model(self) -> Model:
        """The same model through the Responses API, in place of chat completions."""
        provider: Any = self.model.provider
        if self.client is not None:
            provider = OpenAIProvider(self.model.base_url, _NO_KEY, http_client=self.client)
        return OpenAIResponsesModel(self.model.model_name, provider=provider)

    async def aclose(self) -> None:
        async with self.model:  # On the way out, a provider closes the client that it made.
            if self.client is not None:
                await self.client.aclose()


def find_endpoint(name: str, base_url: str | None, key_variable: str | None) -> Endpoint:
    try:
        if base_url is None:
            return _provider_endpoint(name, key_variable)
        key = read_key(name, [key_variable])[1] if key_variable else None
        return custom_endpoint(name, base_url, key, key_variable)
    except ImportError as error:
        extra = name.partition(":")[0].removeprefix("gateway/").partition("-")[0]
        if extra in ("anthropic", "google"):
            raise missing_extra(extra, f"The model '{name}'") from None
        raise SetupError(f"The model '{name}' needs another package. {error}", code="missing_extra") from None
    except UserError as error:
        # Providers with more to set than a key, such as Azure, name their own variables.
        reason = str(error).partition(" To try Pydantic AI")[0]
        code = "unknown_model" if reason.startswith("Unknown model") else "missing_key"
        raise SetupError(f"The model '{name}' cannot be set up. {reason}", code=code) from None


def custom_endpoint(name: str, base_url: str, key: str | None, key_variable: str | None = None) -> Endpoint:
    prefix, _, rest = name.partition(":")
    credentials = _credentials(prefix if rest else "", key) if key else {}
    client = client_for(base_url, credentials)
    _prepare_for_calls(client)
    model: Model
    if prefix == "anthropic" and rest:
        from pydantic_ai.providers.anthropic import AnthropicProvider

        # The SDK adds "/v1" itself, and people used to OpenAI's form will have given it.
        root = base_url.rstrip("/").removesuffix("/v1")
        model = infer_model(name, lambda _: AnthropicProvider(api_key=_NO_KEY, base_url=root, http_client=client))
    elif prefix == "google" and rest:
        from pydantic_ai.providers.google import GoogleProvider

        root = base_url.rstrip("/").removesuffix("/v1beta")
        model = infer_model(name, lambda _: GoogleProvider(api_key=_NO_KEY, base_url=root, http_client=client))
    elif prefix == "openai-responses" and rest:
        model = OpenAIResponsesModel(rest, provider=OpenAIProvider(base_url, _NO_KEY, http_client=client))
    else:
        model = compatible_model(rest if prefix in _CHAT_PREFIXES and rest else name, base_url, client)
    return Endpoint(name, model, key, key_variable, client, credentials)


def _credentials(prefix: str, key: str) -> dict[str, str]:
    header = {"anthropic": "x-api-key", "google": "x-goog-api-key"}.get(prefix)
    return {header: key} if header else {"authorization": f"Bearer {key}"}


def _prepare_for_calls(client: Any) -> None:
    if isinstance(client, httpx2.AsyncClient):  # Groq's and Cohere's are of the older httpx.
        use_aiohttp(client)
    client.event_hooks["response"].append(report_response)


def _provider_endpoint(name: str, key_variable: str | None) -> Endpoint:
    prefix = name.partition(":")[0]
    provider_class: Any = _provider_class(name)
    variables = [key_variable] if key_variable else provider_class.credential_env_vars
    through_gateway = prefix.startswith("gateway/")
    takes_key = not through_gateway and "api_key" in inspect.signature(provider_class).parameters
    key: str | None
    if variables and takes_key:
        key_variable, key = read_key(name, variables)
        provider = provider_class(api_key=key)
    elif key_variable:
        raise SetupError(f"'{prefix}' finds its own credentials. Remove api_key_env.", code="missing_key")
    else:
        provider = infer_provider(prefix)
        key = getattr(provider.client, "api_key", None)
    # Each provider makes the client that suits it, and has no public name for it. A few speak no HTTP.
    if client := provider._own_http_client:
        _prepare_for_calls(client)
    return Endpoint(name, infer_model(name, lambda _: provider), key, key_variable)


def _provider_class(name: str) -> type[Provider[Any]]:
    prefix, _, rest = name.partition(":")
    if not rest:
        problem = "Write it as provider:name."
        if full := next((known for known in _known_models() if known.endswith(f":{name}")), None):
            problem += f" Did you mean '{full}'?"
        elif (close := nearest(prefix, _known_providers())).startswith("Did"):
            problem += f" For the provider: {close[0].lower()}{close[1:]}"
        problem += f" {how_to_give('models')}"
    else:
        try:
            return infer_provider_class(prefix)
        except (ValueError, UserError):
            problem = f"There is no provider '{prefix}'. {nearest(prefix, _known_providers())}"
    own_server = "If it is on your own server, give it a base_url under [models]."
    raise SetupError(f"Unknown model '{name}'. {problem} {own_server}", code="unknown_model")


def _known_models() -> list[str]:
    # Shortest first, so that "openai:" comes before "openai-chat:".
    return sorted((name for name in known_model_names() if ":" in name and not name.startswith("gateway/")), key=len)


def _known_providers() -> set[str]:
    # pydantic-ai lists no models for the providers that serve other makers'.
    hosts = {"azure", "fireworks", "litellm", "local", "ollama", "openrouter", "together", "vllm"}
    return hosts | {name.partition(":")[0] for name in _known_models()}

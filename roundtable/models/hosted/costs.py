"""What a provider charges, by its own word or by the price list, and how long its replies can be."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, cast

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.profiles.openai import openai_model_profile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from roundtable.models.hosted.endpoints import Endpoint

# The longest replies of the families whose profiles do not say, with their reasoning.
_OPENAI_REASONING_TOKENS = 128_000
_GEMINI_TOKENS = 65_536
_LONGEST_CHEAP_RETENTION = timedelta(minutes=30)


def cost_of(response: ModelResponse, endpoint: Endpoint) -> float | None:
    """The charge that came with the response, as OpenRouter's does, or else the list price."""
    if response.usage.cost is not None:
        return float(response.usage.cost)
    # What a custom address charges has nothing to do with the maker's price list.
    if endpoint.client is not None or not response.usage.input_tokens:
        return None
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None


def list_price(endpoint: Endpoint, usage: RequestUsage, terms: dict[str, Any] | None = None) -> float | None:
    if endpoint.client is not None:
        return None
    model = endpoint.model
    response = ModelResponse(
        [],
        usage=usage,
        model_name=model.model_name,
        provider_name=model.system,
        provider_url=model.base_url,
        provider_details=terms,
    )
    return cost_of(response, endpoint)


def dearest_list_price(endpoint: Endpoint, read: int, written: int, settings: Mapping[str, Any]) -> float | None:
    """The most that these tokens can cost: all input written to the cache, on the tier that the settings ask for."""
    retention = endpoint.model.resolve_cache_retention(cast(ModelSettings, settings))
    # A long retention costs at most twice as much as a short one, and the list does not know them all.
    charged = read * 2 if retention and retention > _LONGEST_CHEAP_RETENTION else read
    usages = (
        RequestUsage(input_tokens=read, output_tokens=written),
        RequestUsage(input_tokens=charged, cache_write_tokens=charged, output_tokens=written),
    )
    # The provider may serve a call on its usual tier, whichever was asked for.
    prices = [list_price(endpoint, usage, terms) for usage in usages for terms in (None, _terms(settings))]
    return max((price for price in prices if price is not None), default=None)


def longest_reply(model: Model) -> int | None:
    """The most tokens that the model writes when it is given no limit, if that is known."""
    profile: Mapping[str, Any] = model.profile
    if known := profile.get("anthropic_max_output_tokens"):
        return int(known)
    if openai_model_profile(model.model_name.rpartition("/")[2]).get("openai_supports_reasoning"):
        return _OPENAI_REASONING_TOKENS
    return _GEMINI_TOKENS if "gemini" in model.model_name else None


def _terms(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that change a price, by the price list's names."""
    own_tier = next((value for name, value in settings.items() if name.endswith("_service_tier")), None)
    return {"service_tier": own_tier or settings.get("service_tier"), "speed": settings.get("anthropic_speed")}

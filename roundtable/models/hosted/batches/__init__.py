"""The batch APIs of OpenAI, Anthropic and Gemini.

pydantic-ai writes the requests and reads the replies. The HTTP is ours, since its batch methods can neither label
nor list batches, and hold a whole batch in memory.
"""

from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

from roundtable.models.hosted.batches.anthropic import AnthropicBatches
from roundtable.models.hosted.batches.base import HttpBatches
from roundtable.models.hosted.batches.gemini import GeminiBatches
from roundtable.models.hosted.batches.openai import OpenAIBatches
from roundtable.models.hosted.endpoints import Endpoint

__all__ = ["HttpBatches", "batch_api_for"]


def batch_api_for(endpoint: Endpoint) -> HttpBatches | None:
    model = endpoint.model
    if isinstance(model, OpenAIChatModel | OpenAIResponsesModel):
        return OpenAIBatches(endpoint) if model.system in ("openai", "compatible") else None
    kind = {"anthropic": AnthropicBatches, "google": GeminiBatches}.get(model.system)
    return kind(endpoint) if kind else None

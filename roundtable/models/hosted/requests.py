"""Our request as the three things that pydantic-ai sends: a history, settings and parameters."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from roundtable.models.hosted.caching import takes_marks
from roundtable.models.hosted.compatible import CompatibleModel, compatible_settings
from roundtable.models.hosted.messages import to_history
from roundtable.models.protocol import ModelRequest, withdrawn_tools


class PreparedRequest(NamedTuple):
    history: list[ModelMessage]
    settings: ModelSettings
    parameters: ModelRequestParameters


def prepare_request(
    request: ModelRequest, model: Model, *, with_schema: bool = True, cache_whole: bool = False
) -> PreparedRequest:
    """What to send for a request. `cache_whole` says that a later call is likely to begin with all of this one."""
    is_marked = takes_marks(model, request.settings)
    settings = _settings(request, model)
    if is_marked:
        settings.setdefault("cache", {"messages": cache_whole})
    if withdrawn_tools(request):
        settings["tool_choice"] = "none"  # Some providers refuse a history of tool calls without the tools.
    schema = request.schema if with_schema and can_enforce_schema(request, model) else None
    parameters = ModelRequestParameters(
        function_tools=[
            ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=dict(tool.parameters))
            for tool in request.tools or withdrawn_tools(request)
        ],
        output_mode="text" if schema is None else "native",
        output_object=None if schema is None else OutputObjectDefinition(dict(schema), name="reply"),
    )
    history = to_history(request.messages, model, with_marks=is_marked)
    return PreparedRequest(history, cast(ModelSettings, settings), parameters)


def can_enforce_schema(request: ModelRequest, model: Model) -> bool:
    """Whether the provider's own option for a schema suits the request. If not, only the prompt asks for it."""
    # On many servers, a schema leaves the model no way to call a tool.
    if request.schema is None or request.tools or not model.profile.get("supports_json_schema_output", False):
        return False
    # Anthropic closes every object, so one whose keys are free would always come back empty.
    is_claude = model.system == "anthropic" or "claude" in model.model_name.lower()
    return not (is_claude and _has_free_keys(request.schema))


def _has_free_keys(node: Any) -> bool:
    if isinstance(node, list):
        return any(map(_has_free_keys, node))
    if not isinstance(node, Mapping):
        return False
    kinds = node.get("type")
    is_object = kinds == "object" or (isinstance(kinds, list) and "object" in kinds)
    allows_more = node.get("additionalProperties", is_object and not node.get("properties")) is not False
    return allows_more or "patternProperties" in node or any(map(_has_free_keys, node.values()))


def _settings(request: ModelRequest, model: Model) -> dict[str, Any]:
    settings = {**request.settings, "max_retries": 0}
    effort = request.reasoning_effort
    if isinstance(model, CompatibleModel):
        del settings["max_retries"]  # Its client never retries.
        return compatible_settings(settings, effort)
    if isinstance(model, OpenAIResponsesModel):
        settings.setdefault("openai_store", False)  # Or OpenAI keeps the reply for a month.
    if effort is not None and _has_unknown_name(model):
        settings.setdefault("openai_reasoning_effort", effort)
    elif effort is not None:
        settings.setdefault("thinking", False if effort == "none" else effort)
    return settings


def _has_unknown_name(model: Model) -> bool:
    """Whether a deployment's name hides which model it is, so that pydantic-ai would drop `thinking`."""
    is_known = model.profile.get("supports_thinking") or model.profile.get("context_window")
    return not is_known and (model.system == "azure" or isinstance(model, OpenAIResponsesModel))

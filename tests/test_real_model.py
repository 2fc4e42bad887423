"""Whole runs on the smallest real model. It is often wrong, so these check the form and not the answer."""

import pytest

from roundtable import Table, tool
from roundtable.domain.table import ModelConfig
from roundtable.models import Message, ModelRequest, ToolCall, ToolSpec
from roundtable.models.prose import read_prose
from roundtable.models.providers import connect

pytestmark = pytest.mark.slow

SMALLEST = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


async def test_a_panel_on_a_real_model_streams_and_answers(open_rt):
    rt = await open_rt()
    run = await rt.start("default", "What is the capital of France?", model=SMALLEST)
    events = [event async for event in rt.events(run.id, follow=True)]
    run = await rt.get(run.id)
    assert (run.status, run.result.absent) == ("succeeded", [])
    assert len(run.result.positions) == 3
    assert run.result.answer
    assert (run.usage.model_calls, run.usage.cost_usd, run.usage.estimated) == (4, 0, False)
    streamed = {event.agent_id for event in events if event.type == "turn.delta"}
    assert streamed == {"analyst", "skeptic", "pragmatist", "chair"}


async def test_a_real_model_keeps_to_the_managers_schema_and_the_output_schema(run_with):
    schema = {
        "type": "object",
        "properties": {"is_city": {"type": "boolean"}},
        "required": ["is_city"],
        "additionalProperties": False,
    }
    models = {"small": {"model": SMALLEST, "settings": {"temperature": 0}}}
    table = Table(
        seats=[{"id": "solo"}],
        model="small",
        models=models,
        routing=True,
        clarify=False,
        output_schema=schema,
    )
    run = await run_with(None, table, "Is Paris a city?")
    assert isinstance(run.result.data["is_city"], bool)


async def test_a_real_model_makes_a_real_tool_call(open_rt):
    asked = []

    @tool(risk="read")
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        return "Sunny, 21 degrees."

    models = {"small": {"model": "local:HuggingFaceTB/SmolLM2-360M-Instruct", "settings": {"temperature": 0}}}
    table = Table(seats=[{"id": "solo", "tools": ["get_weather"]}], model="small", models=models, max_tool_calls=1)
    run = await (await open_rt(tools=[get_weather])).run(table, "What is the weather in Paris right now?")
    assert (run.status, asked) == ("succeeded", ["Paris"])


async def test_a_real_model_is_given_its_closing_line_after_tool_use():
    call = ToolCall("weather", {}, "1")
    messages = [Message("user", "How is the weather?"), Message("assistant", "", [call])]
    messages.append(Message("tool", "Snow.", tool_call_id="1"))
    tools = [ToolSpec("weather", "Gets the weather.", {"type": "object", "properties": {}})]
    # Too few tokens for a tool call or a line of its own.
    options = {"tools": tools, "closing_lines": ["ANSWER"], "settings": {"max_tokens": 2, "temperature": 0}}
    model = connect(ModelConfig(model=SMALLEST))
    try:
        reply = await model.complete(ModelRequest(agent_id="a", stage="s", round=1, messages=messages, **options))
    finally:
        await model.aclose()
    assert read_prose(reply.text).answer

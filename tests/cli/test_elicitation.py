import re
from pathlib import Path
from typing import Annotated, Literal

import pytest
from mcp.server.elicitation import ElicitationResult
from mcp.server.mcpserver import Elicit, Resolve
from pydantic import BaseModel, Field

from roundtable.cli.forms import fields_of
from tests.cli.apps import SHARED
from tests.support.mcp_server import HttpServer, log_in
from tests.support.panel import call, using


class Room(BaseModel):
    nights: int = Field(ge=1, description="Length of the stay")
    bed: Literal["single", "double"]
    breakfast: bool = True
    wish: str | None = None


def ask_room():
    return Elicit("Which room?", Room)


def reserve(room: Annotated[ElicitationResult[Room], Resolve(ask_room)]) -> str:
    return f"Reserved {room.data}."


@pytest.fixture
def hotel(equip, tmp_path, request):
    with HttpServer(tmp_path, **getattr(request, "param", {})) as server:
        server.mcp.tool()(reserve)
        equip(["hotel"], "[mcp.hotel]", f'url = "{server.url}"', 'risk = "read"')
        yield server


def test_forms_are_answered_with_data_or_text(cli, run, panel, hotel):
    panel.scripts["ann"] = using(call("hotel__book"))
    waiting = run()
    assert "asks: How many nights?\n  nights (whole number)\n" in waiting.out
    pauses = {pause["question"]: pause["id"] for pause in cli("inbox", "--json").json}
    nights = ["answer", pauses["How many nights?"], "--app", SHARED]
    assert cli(*nights, "--data", '{"nights": "..."}').status == 2
    assert cli(*nights, "--data", '{"nights": 2}').status == 3
    assert "Booked 2 nights in Oslo." in cli("answer", pauses["Which city?"], "Oslo", "--app", SHARED).out


def test_a_visit_needs_no_text(cli, run, panel, hotel):
    panel.scripts["ann"] = using(call("hotel__pay", url=f"{hotel.url}/pay"))
    waiting = run()
    assert f"Pay here.\n  {hotel.url}/pay\n" in waiting.out
    Path("paid").touch()
    assert "Paid." in cli(*waiting.words("answer")).out


@pytest.mark.parametrize("hotel", [{"login": True}], indirect=True)
def test_at_a_terminal_a_login_and_two_forms_are_asked_one_after_another(terminal, script, hotel):
    words = script(ann={"calls": [["hotel__reserve", {}], ["hotel__greet", {}]]})
    screen = terminal("run", "Book.", *words, columns=120)

    def reply(after, keys):
        screen.expect(rf"(?s){after}.*› ")
        screen.press(f"{keys}\n")

    reply("Log in", "")
    screen.expect("answer is empty")
    reply("answer is empty", log_in(re.search(r"http://\S+/authorize\S+", screen.text)[0]))
    for earlier in ("", "asks: Wh.*"):
        screen.expect(rf"(?s){earlier}asks: Wh.*› ")
        if "Which room?" in screen.text.rpartition("asks:")[2]:
            reply(r"nights: Length of the stay \(whole number, at least 1\)", "")
            reply("is required", "0")
            reply("less than the minimum of 1", "3")
            reply(r"2\. double", "2")
            reply(r"breakfast \(yes or no, default yes\)", "")
            reply(r"wish \(text, optional\)", "")
        else:
            reply(r"name \(text\)", "/decline")
    assert screen.finish() == 0
    assert "Reserved nights=3 bed='double' breakfast=True wish=None. | No name: decline." in screen.text


def test_prompts_are_listed_and_filled_in_without_a_database(cli, hotel):
    assert cli("prompts", "t.toml").out == "hotel.review: Ask for a review.\n  topic\n  tone (optional)\n"
    filled = cli("prompts", "t.toml", "review", "--arg", "topic=[a=b]", "--arg", "tone=warm")
    assert filled.out == "Review [a=b] in a warm tone.\n"
    assert "Did you mean 'hotel.review'?" in cli("prompts", "t.toml", "hotel.reveiw").err
    assert cli("prompts", "review", "--json").json == []
    assert not Path(".roundtable").exists()


@pytest.mark.parametrize(
    ("rules", "text", "value"),
    [
        ({"type": "string"}, "42", "42"),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "boolean"}, "N", False),
        ({"enum": ["2", "1"]}, "1", "1"),
        ({"enum": [10, 20]}, "20", 20),
        ({"oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]}, "2", "g"),
        ({"type": "array", "items": {"enum": ["a", "b", "c"]}}, "c, 1", ["c", "a"]),
        ({"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}]}, "2", "L"),
    ],
)
def test_typed_text_becomes_a_value_of_the_fields_type(rules, text, value):
    (field,) = fields_of({"properties": {"it": rules}, "$defs": {"Size": {"enum": ["S", "L"]}}})
    assert repr(field.read(text)) == repr(value)


@pytest.mark.parametrize("text", ["NaN", "many", "true"])
def test_a_number_field_takes_only_numbers(text):
    (field,) = fields_of({"properties": {"it": {"type": "number"}}})
    with pytest.raises(ValueError, match="not of type 'number'"):
        field.read(text)

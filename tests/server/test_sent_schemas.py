"""A caller's `output_schema` cannot keep the server busy."""

import pytest
from pydantic import BaseModel, Field

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.schemas import checker, violations
from roundtable.domain.sent_schemas import require_quick
from tests.support.panel import Panel, table
from tests.support.server import ok, refusal

DRAFT = "https://json-schema.org/draft/2020-12/schema"
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"pattern": "^(?=a)(a+)+$"}, "lookaround"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"pattern": r"(a+)+\1"}}}, "backreference"),
        ({"anyOf": [{"pattern": "a" * n} for n in range(21)]}, "20 different patterns"),
        ({"patternProperties": {"(a+)+$": {}}}, "patternProperties"),
        ({"items": {"$schema": DRAFT, "pattern": "(a+)+$"}}, r"\$schema"),
        ({"$ref": "#a", "$defs": {"a": {"$anchor": "a"}}}, "by a path"),
        ({"anyOf": [{"$ref": "#"}]}, "back to itself"),
        ({"$ref": "#/$defs/d0", "$defs": DOUBLING}, "20,000 parts"),
    ],
)
def test_what_may_take_long_is_refused_by_name(schema, cause):
    with pytest.raises(InvalidInputError, match=cause):
        require_quick(schema)


def test_a_tree_with_patterns_is_taken_and_checked_without_backtracking():
    class Node(BaseModel):
        pattern: str = Field(pattern="^(a+)+$")
        children: list["Node"] = []

    require_quick(Node.model_json_schema())
    schema = {"$schema": DRAFT, "pattern": "^(a+)+$", "items": {"$ref": "#"}}
    require_quick(schema)
    endless = "a" * 100 + "b"
    assert [problem[:5] for problem in violations(schema, ["aa", "aa\n", [endless]])] == ["$[2]["]
    assert not checker(schema)(schema, endless)


async def test_a_caller_may_not_send_what_a_table_may_have(serve):
    own = {"type": "object", "properties": {"code": {"type": "string", "pattern": "^(?!x)"}}}
    ada = await (await serve(Panel(chair='So.\nDATA: {"code": "a"}'), table(output_schema=own))).caller()
    assert ok(await ada.do("runs?wait=60", task="Which?", output_schema=own))["result"]["data"] == {"code": "a"}
    assert violations(own, {"code": "x"})
    assert refusal(await ada.do("runs", task="Which?", output_schema=own | {"title": "Mine"})) == (422, "invalid_input")


@pytest.mark.filterwarnings("ignore:Possible")
@pytest.mark.parametrize(("pattern", "text"), [(r"^\<a\>$", "<a>"), ("^[a&&b]$", "&"), ("^[[a]]$", "[]")])
def test_a_tables_own_pattern_means_what_it_does_in_python(pattern, text):
    assert (violations({"pattern": pattern}, text), len(violations({"pattern": pattern}, "z"))) == ([], 1)

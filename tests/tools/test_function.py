import sys

import pytest

from roundtable.tools.function import tool
from roundtable.tools.protocol import Invocation, ToolContext

CALL = Invocation(ToolContext(None, "run", "user", "call"), sources=None)


class Unprintable:
    def __repr__(self):
        raise ValueError("No.")


async def test_a_result_that_is_no_json_is_still_a_result():
    loop = [1]
    loop.append(loop)
    assert await tool(name="loop")(lambda: loop).run({}, CALL) == "[1, [...]]"
    assert "Unprintable object" in await tool(name="odd")(lambda: Unprintable()).run({}, CALL)


async def test_an_async_tool_cannot_end_the_event_loop():
    @tool
    async def leave():
        sys.exit(3)

    with pytest.raises(RuntimeError, match="SystemExit: 3"):
        await leave.run({}, CALL)

import pytest

from roundtable.models import ModelError, Reply, ToolCall
from roundtable.models.local.closing_lines import add_closing_lines
from tests.models.test_hosted import request

WANTS_ANSWER = request(closing_lines=["ANSWER"])


class Continues:
    async def complete(self, request):
        return Reply(request.messages[-1].content + " 4\n", input_tokens=10, output_tokens=2)


@pytest.mark.parametrize(
    "reply",
    [
        Reply("So.\nANSWER: 5"),
        Reply("So.\n**Answer:** 5"),
        Reply("Let me add.", [ToolCall("add")]),
        Reply(" "),
    ],
)
async def test_a_reply_that_needs_no_line_is_left_alone(reply):
    assert await add_closing_lines(Continues(), WANTS_ANSWER, reply) == reply


@pytest.mark.parametrize(("text", "cut_off"), [("So.", False), ("So.\nANSWER:", False), ("ANSWER: 1", True)])
async def test_a_missing_empty_or_cut_line_is_written_anew(text, cut_off):
    reply = await add_closing_lines(Continues(), WANTS_ANSWER, Reply(text, (), cut_off, 5, 1))
    assert reply == Reply(f"{text}\n\nANSWER: 4\n", (), cut_off, 15, 3)


async def test_a_reply_that_filled_the_context_is_kept():
    class Full:
        async def complete(self, request):
            raise ModelError("Too long.", code="context_overflow")

    assert await add_closing_lines(Full(), WANTS_ANSWER, Reply("So.")) == Reply("So.")

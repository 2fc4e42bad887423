import re

import pytest

from roundtable.testing import Reply
from roundtable.tools.line_numbers import with_code_numbered
from tests.support.panel import Panel, call, equipped, prompt, results, says, table, using

CODE = "".join(f"def step_{n}(x):\n    return x + {n}\n\n" for n in range(1, 61))
NUMBERED = [f"{number}| {line}" for number, line in enumerate(CODE.splitlines(), start=1)]
DIFF = "--- a/pay.py\n+++ b/pay.py\n@@ -40,3 +50,3 @@ def pay():\n one\n-two\n+2\n three\n- a remark"
SIX_LINES = "a\nb\nc\nd\ne\nf"


def numbered_lines(text):
    return [line for line in text.split("\n") if re.match(r"\d+\| \s*\w", line)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/steps.py").write_text(CODE)
    (tmp_path / "work/notes.txt").write_text("The return of step 41 is odd.\n")
    return tmp_path / "work"


@pytest.mark.parametrize("frame", ["%s", "Is it right?\n```diff\n%s\n```\nThanks."])
def test_a_diff_gets_the_line_numbers_of_the_new_file(frame):
    expected = (
        "--- a/pay.py\n+++ b/pay.py\n@@ -40,3 +50,3 @@ def pay():\n50|  one\n-two\n51| +2\n52|  three\n- a remark"
    )
    assert with_code_numbered(frame % DIFF) == frame % expected


@pytest.mark.parametrize(
    "text", [SIX_LINES, "```python\na\nb\n```", f"```text\n{SIX_LINES}\n```", f"```x```\n{SIX_LINES}"]
)
def test_prose_and_short_code_stay_as_they_are(text):
    assert with_code_numbered(text) == text


async def test_a_council_reads_the_code_in_its_task_numbered(run_with):
    task = f"Review this.\n```python\n{CODE}```\nBe strict."
    run = await run_with(panel := Panel(), "review", task, model="main")
    for request in (*panel.of("clarity"), *panel.of("chair")):
        assert "\n".join(["```python", *NUMBERED, "```", "Be strict."]) in prompt(request)
    assert run.task == task
    await run_with(panel := Panel(), table(), task)
    assert task in prompt(panel.of("ann")[0])


async def test_a_source_that_is_code_is_numbered_and_its_quotes_verify_with_or_without_numbers(run_with, folder):
    quotes = '[steps.py: "121| def step_41(x):\n122|     return x + 41"] [steps.py: "x + 41"] [steps.py: "5| x - 1"]'
    reader = using(
        [
            call("search_sources", query="step_41"),
            call("read_source", source="steps.py", start=CODE.index("def step_9")),
        ]
    )
    panel = Panel(ann=reader, chair=says("yes", quotes))
    seats = equipped("search_sources", "read_source", vote=None, max_tool_result_chars=1000)
    run = await run_with(panel, seats, "Is step_41 right?", sources=[folder])
    found, read = results(panel.of("ann")[1])
    for shown in (prompt(panel.of("ann")[0]), found, read):
        assert numbered_lines(shown)
        assert set(numbered_lines(shown)) <= set(NUMBERED)
    assert "\nThe return of step 41 is odd." in prompt(panel.of("ann")[0])
    assert re.fullmatch(r"(?s)Source.*?\n25\| def step_9.*start=\d+\.\)", read)
    assert [cited.verified for cited in run.result.citations] == [True, True, False]


async def test_a_file_is_numbered_across_its_parts_unless_the_seat_can_write(run_with, folder):
    def read_all(request):
        last = results(request)[-1:]
        more = re.search(r"offset=(\d+)", last[0]) if last else [0, 0]
        return Reply(tool_calls=[call("read_file", path="steps.py", offset=int(more[1]))]) if more else says(1)

    await run_with(panel := Panel(ann=read_all), equipped("read_file", max_tool_result_chars=1000), workspace=folder)
    parts = results(panel.requests[-1])
    assert len(parts) > 1
    assert [line for part in parts for line in re.findall(r"(?m)^\d+\| .*", part)] == NUMBERED
    await run_with(panel := Panel(ann=read_all), equipped("read_file", "write_file"), workspace=folder)
    assert results(panel.requests[-1]) == [CODE]


@pytest.mark.parametrize("frame", ["%s", "Is this right?\n\n%s\n\nBe strict."])
@pytest.mark.parametrize(
    "code",
    [
        "#!/usr/bin/env python\nimport os\n\n@cache\ndef size(path):\n    return os.stat(path)\n\nprint(size('.'))",
        "int main(void) {\n  int n;\n  for (;;) {\n    n++;\n  }\n}",
    ],
)
def test_code_that_is_pasted_without_a_fence_is_numbered(frame, code):
    expected = "\n".join(f"{number}| {line}" for number, line in enumerate(code.split("\n"), start=1))
    assert with_code_numbered(frame % code) == frame % expected


def test_prose_with_a_formula_or_two_is_not_taken_for_code():
    text = f"Review my proof.\nx = 1\n{SIX_LINES}\ny = 2\nThat is all."
    assert with_code_numbered(text) == text

import json
import re
import sys

import pytest

from scripts import evaluate_answers
from tests.support.openai_server import OpenAIServer


def reply(request):
    """The first seat is wrong about 7 until it has read the others. The manager asks about anything with "it"."""
    if "You manage a panel" in request.prompt:
        asks = re.search(r"<task>\nFix it", request.prompt)
        return json.dumps({"decision": "clarification", "question": "What?"} if asks else {"decision": "dispatch"})
    number = (re.search(r"Say (\d)", request.prompt) or [0, "1"])[1]
    slips = number == "7" and "Calculate forward" in request.prompt and "<draft" not in request.prompt
    return f"Because.\nANSWER: {0 if slips else number}"


def test_the_evaluation_scores_each_way_and_pays_once(tmp_path, monkeypatch, capsys):
    problems = [{"question": f"Say {said}.", "answer": f"So.\n#### {right}"} for said, right in ("33", "77", "56")]
    tasks = [{"task": task, "vague": vague} for task, vague in (("Fix it", True), ("Plan", True), ("2+2?", False))]
    for name, rows in (("g", problems), ("i", tasks)):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["evaluate", "--model", "openai-chat:any", "--gsm8k", "g", "--in3", "i"])
    with OpenAIServer(reply) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")
        evaluate_answers.main()
        first, paid = capsys.readouterr().out, len(server.requests)
        evaluate_answers.main()
        assert (capsys.readouterr().out, len(server.requests)) == (first, paid)
    rows = re.findall(r"\| (\d) of 3 \|.*\| ([\d,]+) \|", first)
    tokens = [int(count.replace(",", "")) for _, count in rows]
    assert [right for right, _ in rows] == ["1", "2", "2", "2"]
    assert tokens == sorted(set(tokens))
    assert "Balanced accuracy is 75%" in first


def test_a_wrong_file_is_refused_before_anything_is_paid_for(tmp_path, monkeypatch, capsys):
    (tmp_path / "g").write_text('{"question": "Say 1.", "answer": "#### 1"}\n{"question": "Say 2."}')
    monkeypatch.setattr(sys, "argv", ["evaluate", "--gsm8k", str(tmp_path / "g")])
    with pytest.raises(SystemExit):
        evaluate_answers.main()
    assert re.search(r"row 2 of \S+ has no answer or ground_truth", capsys.readouterr().err)


async def test_a_question_that_fails_is_named_and_the_others_still_count(capsys):
    async def work(row):
        if row == "b":
            raise evaluate_answers.RunFailedError("Filtered.")
        return row

    assert await evaluate_answers.in_order(work, "abc", 1, 1) == ["a", "c"]
    assert "Question 2 is left out this time. Filtered." in capsys.readouterr().err

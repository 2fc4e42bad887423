"""The manager's share of the tokens of a `decision` run. See docs/benchmarks.md."""

import json
import tempfile
from collections import Counter
from pathlib import Path

from roundtable import SyncRoundtable
from roundtable.models.protocol import ModelRequest
from roundtable.models.usage import estimate_prompt, estimate_tokens
from roundtable.testing import FunctionModel

TASK = "We are twelve people with one product. Should we move from one server to Kubernetes this year?"
SENTENCE = "The move would take two engineers from the product for a quarter. "
DRAFT_BYTES = (500, 2000, 4000)


def reply_to(request: ModelRequest, draft_bytes: int) -> str:
    if request.agent_id == "manager":
        return json.dumps({"reason": "It takes judgement.", "decision": "finish" if request.round else "dispatch"})
    text = SENTENCE * round(draft_bytes / len(SENTENCE))
    dissent = "\nDISSENT: none" if request.agent_id == "chair" else ""
    return f"{text}\nANSWER: Stay on one server, says the {request.agent_id}{dissent}"


def tokens_by_agent(draft_bytes: int) -> Counter[str]:
    tokens = Counter[str]()

    def answer(request: ModelRequest) -> str:
        text = reply_to(request, draft_bytes)
        tokens[request.agent_id] += estimate_prompt(request) + estimate_tokens(text)
        return text

    with (
        tempfile.TemporaryDirectory() as folder,
        SyncRoundtable(Path(folder, "runs.db"), models={"script": FunctionModel(answer)}) as rt,
    ):
        assert rt.run("decision", TASK, model="script").status == "succeeded"
    return tokens


if __name__ == "__main__":
    print("| Bytes in a draft | Tokens of the run | The manager's | Its share |\n| --- | --- | --- | --- |")
    for size in DRAFT_BYTES:
        used = tokens_by_agent(size)
        print(f"| {size:,} | {used.total():,} | {used['manager']:,} | {used['manager'] / used.total():.0%} |")

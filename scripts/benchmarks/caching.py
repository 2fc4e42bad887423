"""How much of a `research` batch's input a provider could serve from its cache. See docs/benchmarks.md."""

import asyncio
import json
import tempfile
from bisect import bisect
from pathlib import Path
from typing import Any

from roundtable import Roundtable, Table
from tests.support.anthropic_cache import SHORTEST_CACHED_TOKENS, AnthropicCache, blocks_of, text_of, tokens_in
from tests.support.openai_server import OpenAIServer

ROWS = 24
DOCS = Path(__file__).parents[2] / "docs"
TOPICS = ("a run", "a pause", "the cap", "a worker", "a tool", "the database", "a batch", "an error")
QUESTIONS = ("What is said of {}?", "What limits apply to {}?", "What happens to {} after a crash?")
LIBRARY = ("runs.md", "tools.md", "workers.md", "batches.md", "limits.md", "postgresql.md")
# The sources of each case, and how often each seat searches them.
CASES = {
    "Six documents, no search": (LIBRARY, 0),
    "Six documents, two searches a seat": (LIBRARY, 2),
    "One short document, no search": (("runs.md",), 0),
}


def answer(body: dict[str, Any], searches: int) -> str | tuple[str, dict[str, str]]:
    text = "".join(map(text_of, blocks_of(body)))
    if "You manage a panel" in text:
        return json.dumps({"decision": "dispatch", "reason": "It needs sources."})
    done = len(body["messages"]) // 2
    if body.get("tools") and done < searches:
        # Each seat of each row looks for something of its own.
        return "search_sources", {"query": f"{TOPICS[len(text) % len(TOPICS)]} {len(text)}"}
    return f"{'The sources say so. ' * 60}{len(text)}\nANSWER: yes\nDISSENT: none"


def repeated_share(prompts: list[str]) -> float:
    """The share of tokens that are in a start, long enough to cache, which an earlier prompt had too."""
    earlier: list[str] = []
    repeated = 0
    for prompt in prompts:
        at = bisect(earlier, prompt)
        shared = max((tokens_in(common_start(prompt, other)) for other in earlier[max(at - 1, 0) : at + 1]), default=0)
        repeated += shared if shared >= SHORTEST_CACHED_TOKENS else 0
        earlier.insert(at, prompt)
    return repeated / sum(map(tokens_in, prompts))


def common_start(one: str, other: str) -> str:
    return one[: next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(other))]


async def measure(sources: tuple[str, ...], searches: int) -> str:
    provider = AnthropicCache(lambda body: answer(body, searches))
    rows = [{"task": question.format(topic)} for question in QUESTIONS for topic in TOPICS][:ROWS]
    with tempfile.TemporaryDirectory() as folder, OpenAIServer(provider) as server:
        model = {"model": "anthropic:claude-sonnet-5-5", "base_url": server.url}
        table = Table(**Table.load("research").model_dump() | {"model": "main", "models": {"main": model}})
        async with Roundtable(Path(folder, "runs.db")) as rt:
            files = [DOCS / name for name in sources]
            summary = await rt.batch(rows, table, out=Path(folder, "out.csv"), sources=files, concurrency=4)
    assert summary.succeeded == ROWS, summary
    share = repeated_share(["".join(map(text_of, blocks_of(request.body))) for request in server.requests])
    total = provider.total
    return f"{share:.0%} | {total.read / sum(total):.0%} | {total.relative_cost:.0%}"


if __name__ == "__main__":
    print("| Case | Cacheable | Read from the cache | Cost of the input |\n| --- | --- | --- | --- |")
    for title, case in CASES.items():
        print(f"| {title} | {asyncio.run(measure(*case))} |", flush=True)

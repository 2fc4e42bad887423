"""The workload on LangGraph, with its async SQLite saver.

Its settings are a durability, and "delta" for the channel that stores each reply once. Its nodes only call the
model. They render no prompt and read no reply, so it does less than Roundtable.
"""

import operator
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from workload import SEATS, InstantModel, Launch, measure


class State(TypedDict):
    task: str
    round: int
    replies: Annotated[list[str], operator.add]


def extended(replies: list[str], writes: Sequence[list[str]]) -> list[str]:
    return [*replies, *chain.from_iterable(writes)]


class DeltaState(TypedDict):
    task: str
    round: int
    replies: Annotated[list[str], DeltaChannel(extended, snapshot_frequency=1000)]


def build(rounds: int, model: InstantModel, schema: type) -> StateGraph:
    async def manager(state: Any) -> dict[str, Any]:
        return {"round": state["round"] + 1, "replies": [await model.ask("manager", state["replies"])]}

    def speaker(agent: str) -> Callable[[Any], Awaitable[dict[str, Any]]]:
        async def speak(state: Any) -> dict[str, Any]:
            return {"replies": [await model.ask(agent, state["replies"])]}

        return speak

    async def after_round(state: Any) -> str:
        return "manager" if state["round"] < rounds else "chair"

    graph = StateGraph(schema).add_node("manager", manager).add_node("chair", speaker("chair"))
    graph.add_edge(START, "manager").add_edge("chair", END)
    for seat in SEATS:
        graph.add_node(seat, speaker(seat)).add_edge("manager", seat)
    # The seats share a superstep, so one seat's edge serves all three and no joining node is needed.
    return graph.add_conditional_edges(SEATS[0], after_round, ["manager", "chair"])


@asynccontextmanager
async def side(db: Path, rounds: int, model: InstantModel, setting: str | None) -> AsyncIterator[Launch]:
    durability, _, channel = (setting or "async").partition("+")
    async with AsyncSqliteSaver.from_conn_string(str(db)) as saver:
        await saver.setup()
        await saver.conn.execute("PRAGMA synchronous=FULL")
        graph = build(rounds, model, DeltaState if channel else State).compile(checkpointer=saver)

        async def launch(task: str) -> None:
            config = {"configurable": {"thread_id": task}, "recursion_limit": 2 * rounds + 10}
            await graph.ainvoke({"task": task, "round": 0, "replies": []}, config, durability=durability)

        yield launch


if __name__ == "__main__":
    measure(side)

"""The workload on LangGraph, with its async SQLite saver and its default durability.

Its nodes only call the model. They render no prompt and read no reply, so it does less than Roundtable.
"""

import operator
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from workload import SEATS, InstantModel, Launch, measure


class State(TypedDict):
    task: str
    round: int
    replies: Annotated[list[str], operator.add]


def build(rounds: int, model: InstantModel) -> StateGraph:
    async def manager(state: State) -> dict[str, Any]:
        return {"round": state["round"] + 1, "replies": [model.reply("manager", state["round"])]}

    def speaker(agent: str) -> Callable[[State], Awaitable[dict[str, Any]]]:
        async def speak(state: State) -> dict[str, Any]:
            return {"replies": [model.reply(agent, state["round"])]}

        return speak

    async def after_round(state: State) -> str:
        return "manager" if state["round"] < rounds else "chair"

    graph = StateGraph(State).add_node("manager", manager).add_node("chair", speaker("chair"))
    graph.add_edge(START, "manager").add_edge("chair", END)
    for seat in SEATS:
        graph.add_node(seat, speaker(seat)).add_edge("manager", seat)
    # The seats share a superstep, so one seat's edge serves all three and no joining node is needed.
    return graph.add_conditional_edges(SEATS[0], after_round, ["manager", "chair"])


@asynccontextmanager
async def side(db: Path, rounds: int, model: InstantModel) -> AsyncIterator[Launch]:
    async with AsyncSqliteSaver.from_conn_string(str(db)) as saver:
        await saver.setup()
        await saver.conn.execute("PRAGMA synchronous=FULL")
        graph = build(rounds, model).compile(checkpointer=saver)

        async def launch(task: str) -> None:
            config = {"configurable": {"thread_id": task}, "recursion_limit": 2 * rounds + 10}
            await graph.ainvoke({"task": task, "round": 0, "replies": []}, config)

        yield launch


if __name__ == "__main__":
    measure(side)

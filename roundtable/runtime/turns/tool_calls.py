"""The tool calls of one reply: which may run, which wait for a person, and in what order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from roundtable.domain.errors import nearest
from roundtable.domain.text import excerpt
from roundtable.domain.tooling import Risk, WritePolicy
from roundtable.runtime import entries, questions
from roundtable.runtime.entries import Call
from roundtable.runtime.turns.sitting import Sitting
from roundtable.runtime.turns.tool_run import ToolRun
from roundtable.tools.asking import request_clarification
from roundtable.tools.policy import gate, riskier
from roundtable.tools.protocol import Tool, ToolError
from roundtable.workflow.decision import clarification_question
from roundtable.workflow.manager import assumption_for
from roundtable.workflow.state import place_of
from roundtable.workflow.turns import PausedError, Turn, together
from roundtable_store.journal import Entry

_ACTIONS_RECALLED = 20


@dataclass(frozen=True, slots=True)
class _Cleared:
    run: ToolRun
    tool: Tool
    changes: bool
    # What to show a person, if the call must still be approved.
    proposal: dict[str, Any] | None = None


class ToolCalls:
    """One turn's use of its tools."""

    def __init__(
        self,
        sitting: Sitting,
        turn: Turn,
        tools: Mapping[str, Tool],
        *,
        policy: WritePolicy | None = None,
        seconds: float | None = None,
    ) -> None:
        self._sitting, self._turn, self._tools, self._seconds = sitting, turn, tools, seconds
        self._policy = policy or sitting.cast.place.policy
        self._questions_left = sitting.state.max_clarifications - len(sitting.state.clarification_keys)
        self.calls_left = sitting.cast.place.table.max_tool_calls
        self.offered = [tool.spec for tool in tools.values() if gate(self._policy, self._risk(tool)) != "refuse"]

    async def settle(self, reply: Entry) -> list[Entry]:
        """The result of each call in a recorded reply. Raises `PausedError` once all that can run has run."""
        calls, asked, cleared = entries.calls_of(reply), list[questions.Question](), list[_Cleared]()
        for call in calls:
            within_limit, self.calls_left = self.calls_left > 0, max(0, self.calls_left - 1)
            cut = reply.data.get("cut_off", False) and call is calls[-1]
            if ready := await self._screen(call, asked, within_limit=within_limit, cut=cut):
                cleared.append(ready)
        if any(question.get("kind") == "unknown_outcome" for question in asked):
            raise PausedError(asked)  # What follows an interrupted call must wait for it.
        # Reads go together. From the first change on, calls go one by one, since each may count on those before.
        split = next((at for at, item in enumerate(cleared) if item.changes), len(cleared))
        lanes = [*([item] for item in cleared[:split]), cleared[split:]]
        for more in await together([_run_in_order(lane) for lane in lanes]):
            asked += more
        if proposals := [item.proposal for item in cleared if item.proposal]:
            asked.append(questions.approval(f"{reply.key}/approval", self._turn.agent_id, proposals))
        if asked:
            raise PausedError(asked)
        return [self._sitting.work.record.journal[call.key] for call in calls]

    def earlier_actions(self) -> list[str]:
        """What this seat did, or was not allowed to do, in earlier turns. Their tool calls are not in its prompt."""
        who, now = [*self._sitting.cast.place.scope, self._turn.agent_id], f"{place_of(self._turn.key)}/"
        results = (entry for entry in self._sitting.work.tool_results() if not entry.key.startswith(now))
        actions = sorted(f"{r.data['action']}: {r.data['status']}" for r in results if r.data.get("by") == who)
        return actions[:_ACTIONS_RECALLED]

    def doubts(self) -> list[questions.Question]:
        """The questions about this turn's interrupted calls, which a missing tool must not hide."""
        asked = []
        for step in count(1):
            if not (reply := self._sitting.scribe.find(f"{place_of(self._turn.key)}/model/{step}")):
                break
            for call in entries.calls_of(reply):
                asked += ToolRun(self._sitting, self._turn.agent_id, call, None).doubt()
        return asked

    def _risk(self, tool: Tool) -> Risk:
        return riskier(tool.risk, self._sitting.work.pinned_risks.get(tool.spec.name, "read"))

    async def _screen(
        self, call: Call, asked: list[questions.Question], *, within_limit: bool, cut: bool
    ) -> _Cleared | None:
        """None if the call has its result now, or has become a question."""
        run = ToolRun(self._sitting, self._turn.agent_id, call, self._seconds)
        # Any seat may ask, also one that was not offered the tool.
        tool = self._tools.get(call.name) or (request_clarification if call.name == "request_clarification" else None)
        if self._sitting.scribe.find(call.key):
            self._questions_left -= call.key in self._sitting.work.record.closed.clarifications
        elif not within_limit:
            await run.finish("refused", "Not run: this turn has used all its tool calls.")
        elif doubt := run.doubt():
            asked += doubt
        elif tool is None:
            await run.finish("error", f"There is no tool '{excerpt(call.name, 80)}'. {nearest(call.name, self._tools)}")
        elif cut or not isinstance(call.arguments, Mapping):
            await run.finish("error", "Not run: the arguments were cut off, or are no JSON object.")
        else:
            try:
                return await self._gate(run, tool, asked)
            except ToolError as error:
                await run.finish("error", str(error))
        return None

    async def _gate(self, run: ToolRun, tool: Tool, asked: list[questions.Question]) -> _Cleared | None:
        work, call, risk = self._sitting.work, run.call, self._risk(tool)
        ruling, needed = work.record.closed.approvals.get(call.id), gate(self._policy, risk)
        if needed == "run" and run.repeats_a_doubtful_call:
            needed = "confirm"
        if ruling and not ruling.approved:
            await run.turn_down("rejected", f"The user rejected this call, so it was not run. {ruling.reason}")
        elif run.has_begun or ruling:
            if ruling and not run.has_begun and await run.check(tool) != ruling.diff:
                raise ToolError("Not run: the file changed while the call waited for approval. Read it again.")
            return _Cleared(run, tool, changes=True)
        elif needed == "refuse":
            await run.turn_down("refused", "Not run: this run may change nothing.")
        elif needed == "confirm" and not work.services.approvals:
            await run.turn_down("refused", "Not run: it needs approval, and approvals are switched off.")
        else:
            diff = await run.check(tool)
            if tool is request_clarification:
                await self._ask(run, asked)
                return None
            return _Cleared(run, tool, risk != "read", {**call.shown, "diff": diff} if needed == "confirm" else None)
        return None

    async def _ask(self, run: ToolRun, asked: list[questions.Question]) -> None:
        question = clarification_question(run.arguments)
        closed = self._sitting.work.record.closed.clarifications.get(run.call.key)
        self._questions_left -= 1
        if closed is None and self._questions_left >= 0:
            asked.append({"key": run.call.key, "agent_id": self._turn.agent_id, **question})
        elif closed is None:
            assumed = assumption_for(question["question"], question["assumption"])
            await run.finish(
                "ok", "The user cannot be asked. Go on with your assumption, and state it.", assumed=assumed
            )
        elif closed.answer is None:
            await run.finish("ok", "The user did not answer. Go on with your assumption, and state it.")
        else:
            await run.finish("ok", f"The user said: {closed.answer}")


async def _run_in_order(lane: Sequence[_Cleared]) -> list[questions.Question]:
    """Stops at the first call that must wait."""
    in_doubt = False
    for item in lane:
        if item.proposal:
            break
        if in_doubt:
            await item.run.finish("error", "Not run: the call before it may still be at work.")
        elif asked := await item.run.complete(item.tool, changes=item.changes):
            return asked
        in_doubt = in_doubt or item.run.status == "unknown"
    return []

"""The tool calls of one reply: which may run, which wait for a person, and in what order."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from roundtable.domain.errors import nearest
from roundtable.domain.text import excerpt
from roundtable.domain.tooling import Risk, WritePolicy
from roundtable.runtime import entries, questions
from roundtable.runtime.execution.tool_call import JournalledToolCall, ToolUser
from roundtable.runtime.questions import Question
from roundtable.runtime.table.context import TableContext
from roundtable.tools.asking import request_clarification
from roundtable.tools.policy import gate, riskier
from roundtable.tools.protocol import Tool, ToolError
from roundtable.workflow.decision import clarification_question
from roundtable.workflow.manager import assumption_for
from roundtable.workflow.state import place_of
from roundtable.workflow.turns import PausedError, Turn, together
from roundtable_store.journal import Entry

_ACTIONS_RECALLED = 20


class _Allowed(NamedTuple):
    """A call that the policy lets run, perhaps only once it is approved."""

    call: JournalledToolCall
    tool: Tool
    changes: bool
    # What to show a person, if the call must still be approved.
    proposal: dict[str, Any] | None = None


class ToolCalls:
    """One turn's use of its tools."""

    def __init__(
        self,
        context: TableContext,
        turn: Turn,
        tools: Mapping[str, Tool],
        *,
        policy: WritePolicy | None = None,
        seconds: float | None = None,
    ) -> None:
        table = context.snapshot.table
        seconds = seconds or table.tool_timeout_seconds
        self._run = context.run
        self._place = place_of(turn.key)
        self._user = ToolUser(
            turn.agent_id,
            context.resolved.scope,
            table.web,
            table.max_tool_result_chars,
            seconds,
            numbers_lines="write_file" not in tools,
        )
        self._tools = tools
        self._policy = policy or context.resolved.policy
        self._questions_left = context.state.max_clarifications - len(context.state.clarification_keys)
        self.calls_left = table.max_tool_calls
        self.offered = [tool.spec for tool in tools.values() if gate(self._policy, self._risk(tool)) != "refuse"]

    async def results(self, reply: Entry) -> list[Entry]:
        """The result of each call in a recorded reply. Raises `PausedError` once all that can run has run."""
        calls = entries.calls_of(reply)
        asked: list[Question] = []
        allowed: list[_Allowed] = []
        for call in calls:
            is_cut = reply.data.get("cut_off", False) and call is calls[-1]
            if ready := await self._screen(call, asked, is_cut=is_cut):
                allowed.append(ready)
            self.calls_left = max(0, self.calls_left - 1)
        if any(question.get("kind") == "unknown_outcome" for question in asked):
            raise PausedError(asked)  # What follows an interrupted call must wait for it.
        # Reads go together. From the first change on, calls go one by one, since each may count on those before.
        split = next((at for at, item in enumerate(allowed) if item.changes), len(allowed))
        sequences = [*([item] for item in allowed[:split]), allowed[split:]]
        for more in await together([_run_in_order(sequence) for sequence in sequences]):
            asked += more
        if proposals := [item.proposal for item in allowed if item.proposal]:
            asked.append(questions.approval(f"{reply.key}/approval", self._user.agent_id, proposals))
        if asked:
            raise PausedError(asked)
        return [self._run.journal[call.key] for call in calls]

    def earlier_actions(self) -> list[str]:
        """What this seat did, or was not allowed to do, in earlier turns. Their tool calls are not in its prompt."""
        who = [*self._user.scope, self._user.agent_id]
        results = (entry for entry in self._run.journal.tool_results() if not entry.key.startswith(f"{self._place}/"))
        actions = sorted(f"{r.data['action']}: {r.data['status']}" for r in results if r.data.get("by") == who)
        return actions[:_ACTIONS_RECALLED]

    def doubts(self) -> list[Question]:
        """The questions about this turn's interrupted calls, which a missing tool must not hide."""
        asked = []
        for step in count(1):
            if not (reply := self._run.journal.get(f"{self._place}/model/{step}")):
                break
            for call in entries.calls_of(reply):
                asked += JournalledToolCall(self._run, self._user, call).doubt()
        return asked

    def _risk(self, tool: Tool) -> Risk:
        return riskier(tool.risk, self._run.pinned_risks.get(tool.spec.name, "read"))

    async def _screen(self, wanted: entries.Call, asked: list[Question], *, is_cut: bool) -> _Allowed | None:
        """Decide whether a call may run. None if it has its result now, or has become a question."""
        call = JournalledToolCall(self._run, self._user, wanted)
        name = wanted.name
        # Any seat may ask, also one that was not offered the tool.
        tool = self._tools.get(name) or (request_clarification if name == "request_clarification" else None)
        if wanted.key in self._run.journal:
            self._questions_left -= wanted.key in self._run.closed.clarifications
        elif not self.calls_left:
            await call.answer("refused", "Not run: this turn has used all its tool calls.")
        elif doubt := call.doubt():
            asked += doubt
        elif tool is None:
            await call.answer("error", f"There is no tool '{excerpt(name, 80)}'. {nearest(name, self._tools)}")
        elif is_cut or not isinstance(wanted.arguments, Mapping):
            await call.answer("error", "Not run: the arguments were cut off, or are no JSON object.")
        else:
            try:
                return await self._gate(call, tool, asked)
            except ToolError as error:
                await call.answer("error", str(error))
        return None

    async def _gate(self, call: JournalledToolCall, tool: Tool, asked: list[Question]) -> _Allowed | None:
        risk = self._risk(tool)
        decision = self._run.closed.approvals.get(call.call.id)
        needed = gate(self._policy, risk)
        if needed == "run" and call.repeats_a_doubtful_call:
            needed = "confirm"
        if decision and not decision.approved:
            await call.decline("rejected", f"The user rejected this call, so it was not run. {decision.reason}")
        elif call.has_begun or decision:
            if decision and not call.has_begun and await call.check(tool) != decision.diff:
                raise ToolError("Not run: the file changed while the call waited for approval. Read it again.")
            return _Allowed(call, tool, changes=True)
        elif needed == "refuse":
            await call.decline("refused", "Not run: this run may change nothing.")
        elif needed == "confirm" and not self._run.services.approvals:
            await call.decline("refused", "Not run: it needs approval, and approvals are switched off.")
        else:
            diff = await call.check(tool)
            if tool is not request_clarification:
                proposal = {**call.call.shown, "diff": diff} if needed == "confirm" else None
                return _Allowed(call, tool, risk != "read", proposal)
            await self._ask(call, asked)
        return None

    async def _ask(self, call: JournalledToolCall, asked: list[Question]) -> None:
        question = clarification_question(call.arguments)
        closed = self._run.closed.clarifications.get(call.call.key)
        self._questions_left -= 1
        if closed is None and self._questions_left >= 0:
            asked.append({"key": call.call.key, "agent_id": self._user.agent_id, **question})
        elif closed is None:
            text = "The user cannot be asked. Go on with your assumption, and state it."
            await call.answer("ok", text, assumed=assumption_for(question["question"], question["assumption"]))
        elif closed.answer is None:
            await call.answer("ok", "The user did not answer. Go on with your assumption, and state it.")
        else:
            await call.answer("ok", f"The user said: {closed.answer}")


async def _run_in_order(sequence: Sequence[_Allowed]) -> Sequence[Question]:
    """Run calls up to the first that must wait, and return what that one asks."""
    in_doubt = False
    for item in sequence:
        if item.proposal:
            break
        if in_doubt:
            await item.call.answer("error", "Not run: the call before it may still be at work.")
            continue
        try:
            result = await item.call.run(item.tool, changes=item.changes)
        except PausedError as paused:
            return paused.questions
        in_doubt = result.data["status"] == "unknown"
    return []

"""Launches, answers, cancels and crashes in any order, on a real file, against a plain account of what must hold."""

import asyncio
import itertools
import shutil
from collections import Counter
from dataclasses import dataclass, field

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from roundtable import Roundtable, RoundtableError, SyncRoundtable, tool
from roundtable.testing import FunctionModel, Reply
from tests.properties import seeded
from tests.support.crashing import Fuse
from tests.support.panel import DISPATCH, call, equipped, events_of, results, says

SEATS = ("ann", "bob")
# The third seat asks nothing, so each resume meets a finished turn.
TABLE = equipped("look", seats=(*SEATS, "cy"), routing=True, max_rounds=1)
# The manager's, the third seat's, and for each other seat its question and its reply.
CALLS = 6
ENDED = ("succeeded", "cancelled")
# Picks among what there is, so that the steps do not depend on timing. Small numbers are the newest.
PICKS = st.integers(0, 2)
# The write after which the process dies, if the step gets that far.
CRASHES = st.sampled_from([None, None, 0, 1])
LATE_CRASHES = st.sampled_from([*range(1, 13), None, None, None])


@dataclass
class Expected:
    id: str
    session_id: str
    ended: str | None = None
    pauses: dict = field(default_factory=dict)  # Each pause's id, with its answer once it has one.
    events: list = field(default_factory=list)
    calls: int = 0  # Recorded before the last crash, or made since.

    @property
    def is_answered(self):
        return len(self.pauses) == len(SEATS) and all(self.pauses.values())


class Runs(RuleBasedStateMachine):
    def __init__(self, db):
        super().__init__()
        self.db, self.runs, self.numbers = db, [], itertools.count()
        self.runner = asyncio.Runner()
        self.runner.run(self.open())

    def teardown(self):
        with self.runner:
            try:
                for number in range(len(self.runs)):
                    self.finish(number, None)
                self.the_store_agrees()
            finally:
                self.runner.run(self.rt.close())

    async def open(self):
        look = tool(risk="read", name="look")(lambda: "seen")
        self.rt = await Roundtable(self.db, models={"main": FunctionModel(self.reply)}, tools=[look]).__aenter__()
        self.fuse = Fuse(self.rt)

    def reply(self, request):
        self.at_work.calls += 1
        if request.agent_id == "manager":
            return DISPATCH
        if request.agent_id not in SEATS:
            return says(1)
        if heard := results(request):
            return says(1, heard[0])
        return Reply(tool_calls=[call("request_clarification", question=f"What should {request.agent_id} use?")])

    def attempt(self, crash, *calls):
        """The outcome of each of these simultaneous calls, a result or an error's code. None after a crash."""

        async def outcome(make):
            try:
                return await make()
            except RoundtableError as error:
                return error.code

        async def attempt():
            fuse, unlimited = self.fuse, self.fuse.writes_left
            fuse.writes_left = unlimited if crash is None else crash
            outcomes = await asyncio.gather(*map(outcome, calls))
            if not fuse.is_blown:
                fuse.writes_left = unlimited
                return outcomes
            await self.rt.close()
            await self.open()
            for run in self.runs:
                stored = await self.rt.get(run.id)
                assert stored.usage.model_calls <= run.calls
                run.calls = stored.usage.model_calls
            return None

        return self.runner.run(attempt())

    def insist(self, crash, *calls):
        """As a careful client does, it sends the same again if the process died."""
        return self.attempt(crash, *calls) or self.attempt(None, *calls)

    def pick(self, number):
        return self.runs[-1 - number % len(self.runs)]

    @initialize(crash=LATE_CRASHES)
    def first_run(self, crash):
        self.launch(None, None)
        self.work(0, crash)

    @rule(follows=st.sampled_from([0, 0, 1, None]), crash=CRASHES)
    def launch(self, follows, crash):
        """Two follow-ups race for a session. With nothing to follow, one launch starts a new session."""
        session = None if follows is None else self.pick(follows).session_id
        keys = [f"q{next(self.numbers)}" for _ in range(2 if session else 1)]
        calls = [lambda key=key: self.rt.start(TABLE, "How many?", request_id=key, session_id=session) for key in keys]
        outcomes = self.insist(crash, *calls)
        started = [run for run in outcomes if run not in ("session_busy", "pause_pending")]
        is_busy = any(run.session_id == session and not run.ended for run in self.runs)
        assert len(started) == (0 if is_busy else 1), outcomes
        self.runs += [Expected(run.id, run.session_id) for run in started]

    @rule(number=PICKS, crash=LATE_CRASHES)
    def work(self, number, crash):
        run = self.at_work = self.pick(number)
        outcomes = self.attempt(crash, lambda: self.rt.wait(run.id))
        stored = self.runner.run(self.rt.get(run.id))
        due = run.ended or ("succeeded" if run.is_answered else "waiting_input")
        assert stored.status in ([due] if outcomes or run.ended else [due, "queued", "running"])
        run.ended = stored.status if stored.status in ENDED else None
        run.pauses = dict.fromkeys(pause.id for pause in stored.pauses) | run.pauses

    @rule(number=PICKS, seat=st.integers(0, 1), crash=CRASHES)
    def answer(self, number, seat, crash):
        """Two race for the pause."""
        if not (run := self.pick(number)).pauses:
            return
        pause = list(run.pauses)[seat]
        texts = [f"<{next(self.numbers)}>" for _ in range(2)]
        outcomes = self.insist(crash, *(lambda t=text: self.rt.answer(pause, t, idempotency_key=t) for text in texts))
        accepted = [text for text, outcome in zip(texts, outcomes, strict=True) if outcome != "pause_not_open"]
        assert len(accepted) == (0 if run.ended or run.pauses[pause] else 1), outcomes
        run.pauses[pause] = accepted[0] if accepted else run.pauses[pause]

    @rule(number=PICKS, crash=LATE_CRASHES)
    def finish(self, number, crash):
        """Whatever came before, a run can be brought to its end."""
        if (run := self.pick(number)).ended:
            return
        self.work(number, None)
        for seat, answer in enumerate(run.pauses.values()):
            if not answer:
                self.answer(number, seat, None)
        self.work(number, crash)
        self.work(number, None)
        assert run.ended == "succeeded"

    @rule(crash=CRASHES)
    def give_up_on_a_question(self, crash):
        self.launch(None, None)
        self.work(0, None)
        self.cancel(0, crash)

    @rule(number=PICKS, crash=CRASHES)
    def cancel(self, number, crash):
        run = self.pick(number)
        (stored,) = self.insist(crash, lambda: self.rt.cancel(run.id))
        run.ended = run.ended or "cancelled"
        assert stored.status == run.ended

    @invariant()
    def the_store_agrees(self):
        self.runner.run(self.compare())

    async def compare(self):
        stored = (await self.rt.runs())[::-1]
        assert [run.id for run in stored] == [run.id for run in self.runs]
        assert set(Counter(run.session_id for run in stored if run.status not in ENDED).values()) <= {1}
        waiting = {run.id for run in stored if run.status == "waiting_input"}
        assert {pause.run_id for pause in await self.rt.pauses()} == waiting
        last_seq = Counter()
        for run, expected in zip(stored, self.runs, strict=True):
            assert (run.status if run.status in ENDED else None) == expected.ended
            assert run.usage.model_calls == expected.calls <= CALLS
            events = await events_of(self.rt, run.id)
            assert events[: len(expected.events)] == expected.events
            expected.events = events
            for event in events:
                last_seq[run.session_id] += 1
                assert event.seq == last_seq[run.session_id]
            answered = [(e.data["pause_id"], e.data["answer"]) for e in events if e.type == "pause.answered"]
            assert sorted(answered) == sorted(item for item in expected.pauses.items() if item[1])
            if run.status == "succeeded":
                said = " ".join(event.data["text"] for event in events if event.type == "turn.completed")
                assert [said.count(answer) for answer in expected.pauses.values()] == [1, 1]
                assert expected.calls == CALLS


def test_runs_keep_their_promises_through_any_order_of_launches_answers_cancels_and_crashes(tmp_path):
    SyncRoundtable(empty := tmp_path / "empty.db").close()
    files = (shutil.copy(empty, tmp_path / f"{number}.db") for number in itertools.count())
    run_state_machine_as_test(lambda: Runs(next(files)), settings=seeded(8, stateful_step_count=12))

"""Runs of a table that has a calibration, or `stop_when_sure`, or both."""

import asyncio
import json
from functools import cache

import pytest

from roundtable import Calibration, Table, flow
from roundtable.models import ModelError
from tests.support.crashing import Fuse
from tests.support.fields import fills
from tests.support.fields import voting as voting_on_fields
from tests.support.panel import Gate, Panel, events_of, prompt, refused, says, table
from tests.support.voters import SKILLS, fitted, pilot, voting


@cache
def calibration():
    return fitted(pilot(range(300)), accuracy=0.9)


def saying(positions):
    return Panel(chair="So it is.", **{seat: says(one) for seat, one in zip(SKILLS, positions, strict=True)})


async def test_the_weighed_winner_is_the_verdict_and_everything_says_so(open_rt):
    panel = saying("AAABB")
    rt = await open_rt(panel)
    run = await rt.run(voting(calibration=calibration()), "Which?")
    result = run.result
    assert (result.verdict, result.agreement, result.accepted, result.tally.tied) == ("B", 0.4, True, False)
    assert list(result.tally.positions.items()) == [("B", ["di", "eve"]), ("A", ["ann", "bob", "cy"])]
    assert [one.seat for one in result.dissent] == ["ann", "bob", "cy"]
    assert result.warnings == ["A has more votes, but the calibration's weights favour B."]
    assert 0.8 < result.confidence < 0.98
    assert "2 of 5 chose B, and that is the verdict, although another answer has more" in prompt(panel.of("chair")[0])
    assert f"{result.confidence:.0%} (accepted)" in await rt.report(run.id, format="markdown")


async def test_a_calibration_changes_no_request_where_it_changes_no_verdict(open_rt):
    rt = await open_rt(saying("ABBBB"))
    plain = await rt.run(voting(), "Which?")
    assert (plain.result.confidence, plain.result.accepted, plain.result.tally.spared) == (None, None, [])
    replay = await rt.replay(plain.id, table=voting(calibration=calibration()))
    assert (replay.calls, replay.differs_at, replay.result.accepted) == (6, None, True)


async def test_rows_that_need_a_review_are_offered_before_accepted_ones_with_less_confidence(open_rt):
    strict = voting(calibration=fitted(pilot(range(300)), accuracy=0.999))
    rt = await open_rt(Panel(chair="So.", **dict.fromkeys(SKILLS, says("B")) | {"di": [says("B"), says("A")]}))
    await rt.batch(["First?"], strict, name="all")
    await rt.batch(["First?", "Second?"], voting(calibration=calibration()), name="all", on_change="keep")
    needed, accepted = (run.result for run in (await rt.to_review("all", order="least_sure")).runs)
    assert (needed.accepted, accepted.accepted, needed.confidence > accepted.confidence) == (False, True, True)


async def test_no_vote_is_never_accepted(open_rt):
    rt = await open_rt(saying(["unsure"] * 5))
    result = (await rt.run(voting(calibration=calibration()), "Which?")).result
    assert (result.verdict, result.confidence, result.accepted) == (None, 0, False)
    rt = await open_rt(Panel(manager={"decision": "direct", "reason": "Easy.", "answer": says("A")}))
    result = (await rt.run(voting(calibration=calibration(), routing=True), "Which?")).result
    assert (result.verdict, result.confidence, result.accepted) == ("A", None, False)
    assert "routing have changed since its calibration" in result.warnings[0]


async def test_a_run_pins_the_file_that_its_table_names(open_rt, tmp_path):
    calibration().save(saved := tmp_path / "weights.json")
    assert Calibration.load(saved) == calibration()
    seats = "".join(f'[[seats]]\nid = "{seat}"\n' for seat in SKILLS)
    keys = (
        'model = "main"\nrouting = false\nmax_rounds = 1\nvote = ["D", "C", "B", "A"]\ncalibration = "weights.json"\n'
    )
    (tmp_path / "t.toml").write_text(keys + seats)
    queued = await (await open_rt(saying("AAABB"))).start(tmp_path / "t.toml", "Which?")
    saved.unlink()
    assert (await (await open_rt(saying("AAABB"))).wait(queued.id)).result.verdict == "B"
    with refused("invalid_table", r"line 5: calibration: Cannot read .*weights.json"):
        Table.load(tmp_path / "t.toml")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: "[", "is not a calibration.*Invalid JSON"),
        (lambda fields: {"format": "roundtable.run"}, "is not a calibration"),
        (lambda fields: fields | {"version": 2}, "from a later release"),
        (lambda fields: fields | {"sparing": fields["sparing"] | {"order": ["ann"]}}, "does not fit its seats"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, cause):
    changed = change(calibration().model_dump(mode="json"))
    (path := tmp_path / "c.json").write_text(changed if isinstance(changed, str) else json.dumps(changed))
    with refused("invalid_table", cause):
        voting(calibration=path)


async def test_another_table_is_refused_before_anything_is_spent(open_rt):
    rt = await open_rt(panel := saying("AAAAA"), models={"main": panel, "other": panel})
    for keys, cause in [
        ({"seats": ["ann", "zed"]}, "seats were ann, bob, cy, di, eve, and are now ann, zed"),
        ({"model": "other"}, "the model of the seat ann was main, and is now other"),
        ({"vote": "text"}, "`vote` was"),
        ({"max_rounds": 2}, "`max_rounds` was 1, and is now 2"),
    ]:
        with refused("invalid_table", cause):
            await rt.run(voting(calibration=calibration(), **keys), "Which?")
    with refused("invalid_table", "is now other"):
        await rt.batch(["Which?"], voting(), name="all", calibration=calibration(), model="other")
    with refused("invalid_table", "stop_when_sure needs a `vote`"):
        table(stop_when_sure=True)
    assert not panel.requests
    run = await rt.run(voting(calibration=calibration()), "Which?")
    with refused("invalid_table", "is now other"):
        await rt.fork(run.id, model="other")


async def test_a_table_within_a_table_or_a_flow_keeps_its_calibration(open_rt):
    inner = voting(calibration=calibration(), stop_when_sure=True)

    @flow
    async def job(ctx, task):
        return await ctx.table(
            "vote", inner if task == "Which?" else voting(calibration=calibration(), vote="text"), task
        )

    rt = await open_rt(saying("AAABB"))
    outer = Table(model="main", routing=False, vote=inner.vote, seats=[{"id": "team", "table": inner}])
    assert (await rt.run(outer, "Which?")).result.verdict == "B"
    assert (await rt.run(job, "Which?")).result.confidence > 0.8
    assert (await rt.run(job, "What else?")).error.code == "invalid_table"


@pytest.mark.parametrize(
    ("positions", "quorum", "spared", "stop_reason"),
    [
        ("AAABB", 1, ["di", "eve"], "unanimous"),
        ("AABAB", 1, ["eve"], "finished"),
        ("AAABB", 4, ["eve"], "finished"),
        ("AA?AB", 1, ["eve"], "unanimous"),
        ("ABCAA", 1, [], "stalled"),
    ],
)
async def test_seats_that_could_not_change_the_verdict_are_spared(open_rt, positions, quorum, spared, stop_reason):
    rt = await open_rt(panel := saying(positions))
    run = await rt.run(voting(stop_when_sure=True, quorum=quorum, max_rounds=3), "Which?")
    result = run.result
    assert (result.verdict, result.tally.spared, result.stop_reason, result.absent) == ("A", spared, stop_reason, [])
    assert [seat for seat in SKILLS if not panel.of(seat)] == spared
    assert [one.data["seats"] for one in await events_of(rt, run.id, "seats.spared")] == ([spared] if spared else [])
    assert "no reply" not in await rt.report(run.id, format="markdown")


async def test_the_seats_that_are_certain_to_be_needed_speak_at_once(open_rt):
    gates = {seat: Gate(says("A")) for seat in ("ann", "bob", "cy")}
    rt = await open_rt(Panel(**gates))
    running = asyncio.create_task(rt.run(voting(stop_when_sure=True), "Which?"))
    for gate in gates.values():
        await gate.reached.wait()
    for gate in gates.values():
        gate.opened.set()
    assert (await running).usage.model_calls == 3


async def test_a_field_in_doubt_keeps_seats_from_being_spared(open_rt):
    agreed = fills(patients=120, country="Peru")
    rt = await open_rt(Panel(ann=agreed, bob=[agreed, fills(patients=12, country="Peru")], cy=agreed))
    first, second = [(await rt.run(voting_on_fields(stop_when_sure=True, max_rounds=1), task)).result for task in "ab"]
    assert (first.tally.spared, first.fields["country"].tally.spared, second.tally.spared) == (["cy"], ["cy"], [])
    assert first.data == second.data == {"patients": 120, "country": "Peru"}


async def test_sparing_survives_a_crash_at_any_write_and_a_replay_and_a_fork(open_rt):
    sure = voting(calibration=calibration(), stop_when_sure=True, quorum=2)
    rt = await open_rt(whole := saying("BBBBB"))
    run = await rt.run(sure, "Which?")
    assert "eve" in run.result.tally.positions["B"]
    assert 0 < len(run.result.tally.spared) < 4
    assert (await rt.replay(run.id)).matches
    fork = await rt.wait((await rt.fork(run.id, round=2)).id)
    assert (fork.result, fork.usage.model_calls) == (run.result, 0)
    for writes in range(2, 2 + 2 * len(whole.requests)):
        dying = await open_rt(panel := saying("BBBBB"))
        queued = await dying.start(sure, "Which?")
        Fuse(dying).writes_left = writes
        await asyncio.gather(dying.wait(queued.id), return_exceptions=True)
        await dying.close()
        again = await (await open_rt(panel)).wait(queued.id)
        assert (again.result, again.usage.model_calls) == (run.result, run.usage.model_calls)
        assert panel.calls.keys() == whole.calls.keys()


async def test_another_seat_stands_in_for_an_absent_one_until_that_is_asked_again(open_rt):
    panel = saying("AAAAB")
    panel.scripts["bob"] = [ModelError("It refused."), says("A")]
    rt = await open_rt(panel)
    await rt.batch(["Which?"], voting(stop_when_sure=True), name="all")
    (short,) = await rt.runs()
    assert (short.result.tally.absent, short.result.tally.spared) == (["bob"], ["eve"])
    await rt.batch(["Which?"], voting(stop_when_sure=True), name="all", retry_absent=True)
    result = (await rt.get(short.id)).result
    assert (result.tally.positions, result.tally.spared) == ({"A": ["ann", "bob", "cy"]}, ["di", "eve"])
    assert [one.seat for one in result.positions] == ["ann", "bob", "cy"]
    assert panel.calls == {"ann": 1, "bob": 2, "cy": 1, "di": 1}
    assert (await rt.replay(short.id)).matches

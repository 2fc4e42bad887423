import json

import pytest
from pydantic import BaseModel

from roundtable import Table
from roundtable.models import ModelError
from roundtable.testing import Reply
from tests.support.fields import COUNTRY, PAPER, PATIENTS, SCHEMA, claim, fills, voting
from tests.support.panel import DISPATCH, Panel, events_of, prompt, refused, says, table

DOWN = ModelError("Down.")
AGREED = fills(patients=PATIENTS, country=COUNTRY)


@pytest.fixture
def extract(open_rt, tmp_path):
    async def run(panel, at=None, text=PAPER):
        run.rt = await open_rt(panel)
        (tmp_path / "trial.txt").write_text(text or "")
        return await run.rt.run(at or voting(), "Extract.", sources=tmp_path / "trial.txt" if text else None)

    return run


@pytest.mark.databases("sqlite", "postgres")
async def test_a_unanimous_row_needs_no_chair(extract, sql):
    fenced = f"Here it is:\n```json\n{json.dumps(AGREED)}\n```"
    panel = Panel(ann=AGREED, bob=fenced, cy=fills(patients="120.0", country=" PERU"))
    run = await extract(panel)
    result = run.result
    assert panel.calls == {"ann": 1, "bob": 1, "cy": 1}
    assert (result.data, result.stop_reason, result.warnings) == ({"patients": 120, "country": "Peru"}, "unanimous", [])
    assert (result.answer, result.agreement, result.verdict) == ("- patients: 120\n- country: Peru", 1, None)
    assert result.fields["patients"].model_dump() == {
        "value": 120,
        "tally": {
            "positions": {"120": ["ann", "bob", "cy"]},
            "abstained": [],
            "absent": [],
            "tied": False,
            "counted_by": "code",
            "spared": [],
        },
        "citations": [result.citations[0].model_dump()],
        "supported": True,
        "confidence": None,
        "rounds": [{"ann": "120", "bob": "120", "cy": "120"}],
    }
    assert (result.citations[0].source, result.citations[0].verified) == ("trial.txt", True)
    assert result.drafts[0].text.startswith('- patients: 120 [trial.txt: "We enrolled 120 adults"]')
    assert list(panel.requests[0].schema["properties"]["fields"]["properties"]) == ["patients", "country"]
    assert PAPER in prompt(panel.requests[0])
    assert "enrolled" not in json.dumps(sql("SELECT checkpoint FROM rt_runs"))
    assert await extract.rt.get(run.id) == run
    assert (await extract.rt.replay(run.id)).matches
    fork = await extract.rt.fork(run.id)
    assert (await extract.rt.wait(fork.id)).result == result


async def test_only_disputed_fields_go_to_another_round_with_the_others_quotes(extract):
    wrong = fills(patients=claim(150, "We treated 150"), country=COUNTRY)
    panel = Panel(ann=AGREED, bob=AGREED, cy=[wrong, fills(patients=PATIENTS, country="Chile")])
    result = (await extract(panel)).result
    assert (result.data, panel.calls) == ({"patients": 120, "country": "Peru"}, {"ann": 2, "bob": 2, "cy": 2})
    first, second = panel.of("ann")
    assert "150" not in prompt(first)
    assert list(second.schema["properties"]["fields"]["properties"]) == ["patients"]
    assert ': 150\n  Checked, and NOT found in the source: "We treated 150"' in prompt(second)
    assert 'Found in trial.txt: "We enrolled 120 adults"' in prompt(panel.of("cy")[1])
    assert "country" not in prompt(second)
    assert [one.position for one in result.positions if one.seat == "cy"] == ["patients: 150", "patients: 120"]


async def test_the_chair_explains_a_lasting_dispute_and_changes_no_value(extract):
    other = fills(patients=None, country=COUNTRY)
    panel = Panel(ann=other, bob=AGREED, cy=AGREED, chair='One missed it.\nDATA: {"patients": 7}')
    result = (await extract(panel)).result
    assert (result.answer, result.data["patients"], result.stop_reason) == ("One missed it.", 120, "stalled")
    assert result.fields["patients"].tally.positions == {"120": ["bob", "cy"], "null": ["ann"]}
    assert result.tally.positions == {"patients: 120": ["bob", "cy"], "patients: null": ["ann"]}
    assert [(one.seat, one.position) for one in result.dissent] == [("ann", "patients: not reported")]
    assert "We enrolled 120 adults" in prompt(panel.of("chair")[0])


async def test_a_tie_an_absence_and_an_abstention_all_show(extract):
    panel = Panel(ann=AGREED, bob=[fills(patients=64, country=COUNTRY), DOWN], cy="No idea.", di=DOWN)
    result = (await extract(panel, voting(seats=["ann", "bob", "cy", "di"]))).result
    tally = result.fields["patients"].tally
    assert (tally.positions, tally.tied) == ({"120": ["ann"], "64": ["bob"]}, True)
    assert (tally.abstained, sorted(tally.absent)) == (["cy"], ["bob", "di"])
    assert (result.tally.tied, result.fields["country"].tally.tied) == (True, False)
    assert result.warnings == [
        "The vote is tied on patients. The value is that of the seat listed first.",
        "No value could be read from cy for patients, country, which counts as abstaining.",
    ]


@pytest.mark.parametrize(
    ("given", "text", "supported", "verified"),
    [
        (claim(120, "we enrolled  120 adults", source=None), PAPER, True, [True]),
        (claim(120, "We enrolled 120 adults", source="the paper"), PAPER, True, [True]),
        (claim(120, "120 patients took part"), PAPER, False, [False]),
        (claim(12, "We enrolled 120 adults"), PAPER, False, [True]),
        (120, PAPER, False, []),
        (None, PAPER, None, []),
        (120, None, None, []),
    ],
)
async def test_a_value_is_supported_only_by_a_real_quote_that_holds_it(extract, given, text, supported, verified):
    result = (await extract(Panel(ann=fills(patients=given, country=None)), voting(seats=["ann"]), text)).result
    field = result.fields["patients"]
    assert (field.supported, [one.verified for one in field.citations]) == (supported, verified)
    assert ("No quote from the sources supports patients." in result.warnings) is (supported is False)


async def test_a_quote_of_a_dissenter_supports_nothing(extract):
    bare = fills(patients=120, country=None)
    panel = Panel(ann=bare, bob=bare, cy=fills(patients=claim(64, PATIENTS["quote"]), country=None))
    field = (await extract(panel, voting(max_rounds=1))).result.fields["patients"]
    assert (field.supported, field.citations) == (False, [])


async def test_null_is_null_or_left_out_and_never_made_up(extract):
    properties = {"patients": {"type": "integer"}, "country": {"type": ["string", "null"]}}
    silent = fills(patients=None, country="Not reported")
    panel = Panel(ann=[silent, silent, AGREED])
    run = await extract(panel, voting(seats=["ann"], output_schema={"type": "object", "properties": properties}))
    assert (run.result.data, run.result.fields["patients"].value) == ({"country": None}, None)

    run = await extract(
        panel, voting(seats=["ann"], output_schema={"properties": properties, "required": ["patients"]})
    )
    assert (run.error.code, panel.calls) == ("invalid_output", {"ann": 2})
    assert "no value for 'patients'" in run.error.message
    assert len(await events_of(extract.rt, run.id, "validation.failed")) == 1
    assert (await extract.rt.resume(run.id)).result.data["patients"] == 120


@pytest.mark.parametrize("first", ["Hard to say.", fills(patients="many"), Reply('{"fields": {"pat', cut_off=True)])
async def test_a_reply_that_cannot_be_counted_is_sent_back_once(extract, first):
    panel = Panel(ann=[first, AGREED])
    result = (await extract(panel, voting(seats=["ann"]))).result
    assert (result.data, panel.calls) == ({"patients": 120, "country": "Peru"}, {"ann": 2})
    assert PAPER in prompt(panel.requests[1])


async def test_a_run_in_which_nothing_can_be_counted_fails_and_can_be_resumed(extract):
    run = await extract(Panel(ann=["Hm.", "Hm.", "Hm.", AGREED]), voting(seats=["ann"]))
    assert (run.error.code, "No seat's reply" in run.error.message) == ("invalid_output", True)
    assert (await extract.rt.resume(run.id)).result.data["patients"] == 120


@pytest.mark.parametrize(
    "manager", [{"decision": "direct", "answer": "120."}, DISPATCH | {"seats": ["bob"], "execution_mode": "sequential"}]
)
async def test_whatever_the_manager_says_all_seats_fill_it_in_blind(extract, manager):
    panel = Panel(manager=manager, ann=AGREED, bob=AGREED, cy=AGREED)
    await extract(panel, voting(routing=True), text=None)
    assert panel.calls == {"manager": 1, "ann": 1, "bob": 1, "cy": 1}
    assert not any("120" in prompt(request) for request in panel.requests)


@pytest.mark.parametrize(("mode", "reason", "turns"), [("council", "finished", 2), ("debate", "max_rounds", 3)])
async def test_the_other_modes_count_the_same_way(extract, mode, reason, turns):
    panel = Panel(ann=fills(patients=64, country=COUNTRY), bob=AGREED, cy=AGREED)
    result = (await extract(panel, voting(mode=mode))).result
    assert (result.data["patients"], result.stop_reason, panel.calls["ann"]) == (120, reason, turns)


async def test_at_a_cap_the_fields_are_counted_as_they_stand(extract):
    costly = Reply(json.dumps(AGREED), input_tokens=20_000, output_tokens=1)
    panel = Panel(ann=costly, bob=costly, cy=fills(patients=64, country=COUNTRY))
    run = await extract(panel, voting(max_total_tokens=40_000))
    await extract.rt.answer(run.pauses[0].id, action="decline")
    result = (await extract.rt.wait(run.id)).result
    assert (result.stop_reason, result.answer) == ("budget", "- patients: 120\n- country: Peru")


async def test_a_long_source_is_searched_for_each_field(extract):
    filler = "".join(f"Extract number {number} is about the weather. {'It rained. ' * 40}\n\n" for number in range(100))
    text = f"{filler}There were 120 patients.\n\n{filler}The nation was Peru.\n\n{filler}"
    panel = Panel(ann=AGREED)
    await extract(panel, voting(seats=["ann"]), text)
    asked = prompt(panel.requests[0])
    assert ("120 patients" in asked, "nation was Peru" in asked, len(asked) < 20_000) == (True, True, True)


async def test_a_whole_source_that_does_not_fit_leaves_its_best_passages(extract):
    text = f"{'It rained. ' * 100}\n\n" * 15 + "There were 120 patients."

    def reply(request):
        return ModelError("Too long.", code="context_overflow") if len(prompt(request)) > 9000 else AGREED

    panel = Panel(ann=reply)
    await extract(panel, voting(seats=["ann"]), text)
    assert prompt(panel.requests[0]).count("There were 120 patients.") == 1
    assert "There were 120 patients." in prompt(panel.requests[-1])


async def test_a_table_can_take_a_seat_with_its_quotes(extract):
    outer = Table(
        model="main", routing=False, vote="fields", output_schema=SCHEMA, seats=[{"id": "team", "table": voting()}]
    )
    result = (await extract(Panel(ann=AGREED, bob=AGREED, cy=AGREED), outer)).result
    assert (result.data["patients"], result.fields["patients"].supported) == (120, True)


async def test_the_data_comes_as_a_typed_object(extract):
    class Arm(BaseModel):
        drug: str
        size: int | None = None

    class Trial(BaseModel):
        answer: str
        arm: Arm

    reply = fills(answer="yes", arm=claim({"drug": "aspirin", "size": "64"}, "Of them, 64 got aspirin"))
    result = (
        await extract(Panel(ann=reply), Table.load("extract", model="main", output_schema=Trial, seats=[{"id": "ann"}]))
    ).result
    assert result.data_as(Trial) == Trial(answer="yes", arm=Arm(drug="aspirin", size=64))
    assert (result.answer.startswith("- answer: yes"), result.fields["arm"].supported) == (True, True)
    with refused("invalid_input", r"does not fit Arm. \$.drug: Field required"):
        result.data_as(Arm)


@pytest.mark.parametrize("schema", [None, {"type": "array"}, {"type": "object"}])
def test_the_vote_needs_an_object_with_properties(schema):
    with refused("invalid_table", "needs an output_schema that is an object"):
        table(vote="fields", output_schema=schema)


async def test_seats_are_told_of_any_output_schema(extract):
    panel = Panel(chair='So.\nDATA: {"patients": 1, "country": null}')
    await extract(panel, table(output_schema=SCHEMA))
    assert "The nation" in prompt(panel.of("ann")[0])


async def test_screening_reads_a_short_source_whole(extract):
    panel = Panel(checklist=says("Include"), inclusive=says("include"), strict=says("unsure"), chair="So.")
    result = (await extract(panel, Table.load("screen", model="main"))).result
    assert (result.verdict, PAPER in prompt(panel.requests[0])) == ("include", True)


async def test_a_row_is_not_unanimous_if_nobody_voted_on_one_of_its_fields(extract):
    unfit = fills(patients="many", country=COUNTRY)
    result = (await extract(Panel(ann=unfit, bob=unfit, cy=unfit))).result
    assert (result.data["country"], result.agreement, result.tally.abstained) == ("Peru", None, ["ann", "bob", "cy"])


async def test_spellings_of_not_reported_agree_and_a_name_supports_no_number(extract):
    quoted = claim(19, "adults with COVID-19")
    panel = Panel(
        ann=fills(patients=quoted, country="Not stated in the abstract"),
        bob=fills(patients=quoted, country="not_reported"),
        cy=fills(patients=quoted, country=None),
    )
    result = (await extract(panel, text="We enrolled adults with COVID-19.")).result
    assert (result.data, result.stop_reason) == ({"patients": 19, "country": None}, "unanimous")
    assert (result.citations[0].verified, result.fields["patients"].supported) == (True, False)

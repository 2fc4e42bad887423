import json

import pytest
from pydantic import BaseModel, field_validator

from roundtable.testing import Reply
from tests.support.panel import Panel, events_of, prompt, says, table

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TABLE = table(output_schema=SCHEMA)


@pytest.mark.parametrize(
    "chair",
    [
        'Four.\nANSWER: 4\nDISSENT: none\nDATA: {"n": 4, "note": "answer: none"}',
        'Four.\n\nDATA:\n```json\n{\n  "n": 4,\n  "note": "answer: none"\n}\n```\nANSWER: 4\nDISSENT: none',
    ],
)
async def test_the_chairs_data_costs_no_further_call(open_rt, chair):
    rt = await open_rt(panel := Panel(chair=chair))
    run = await rt.run(TABLE, "Go")
    assert (run.result.answer, run.result.verdict) == ("Four.", "4")
    assert (run.result.data, panel.calls["chair"]) == ({"n": 4, "note": "answer: none"}, 1)
    assert len(await events_of(rt, run.id, "validation.passed")) == 1


@pytest.mark.parametrize(
    "bad", ['DATA: {"n": "four"}', "Four.", 'DATA: {"n": NaN}', Reply('DATA: {"n": 12', cut_off=True)]
)
async def test_data_that_does_not_fit_gets_one_repair(run_with, bad):
    run = await run_with(panel := Panel(chair=[bad, {"n": 4}]), TABLE)
    assert (run.result.data, panel.of("chair")[1].schema) == ({"n": 4}, SCHEMA)


@pytest.mark.parametrize(("repair", "calls"), [(True, 2), (False, 1)])
async def test_otherwise_the_run_fails_and_a_resume_asks_for_the_data_again(open_rt, repair, calls):
    rt = await open_rt(panel := Panel(chair='Four.\nDATA: {"n": "four"}'))
    run = await rt.run(table(output_schema=SCHEMA, schema_repair_enabled=repair), "Go")
    assert (run.status, run.error.code, panel.calls["chair"]) == ("failed", "invalid_output", calls)
    assert "$.n" in run.error.message
    assert len(await events_of(rt, run.id, "validation.failed")) == 1
    panel.scripts["chair"] = {"n": 4}
    result = (await rt.resume(run.id)).result
    assert (result.answer, result.data, panel.calls["ann"]) == ("Four.", {"n": 4}, 1)


@pytest.mark.parametrize(
    ("scripts", "fields"),
    [({"manager": {"decision": "direct", "answer": "Four."}}, {}), ({"ann": says(1, "Four.")}, {"vote": "number"})],
)
async def test_paths_without_a_chair_get_data_too(run_with, scripts, fields):
    panel = Panel(chair=[{"m": 4}, {"n": 4}], **scripts)
    result = (await run_with(panel, table(output_schema=SCHEMA, **fields))).result
    assert (result.answer, result.data) == ("Four.", {"n": 4})
    assert "'n' is a required property" in prompt(panel.of("chair")[1])


async def test_a_pydantic_class_brings_its_validators(run_with):
    class Even(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def even(cls, n):
            assert n % 2 == 0, "must be even"
            return n

    run = await run_with(panel := Panel(chair=['DATA: {"n": 3}', {"n": 4}]), table(output_schema=Even))
    assert run.result.data == {"n": 4}
    assert "must be even" in prompt(panel.of("chair")[1])


@pytest.mark.parametrize(
    ("chair", "schema", "data"),
    [
        ("The primes in [10, 20] are 11 and 13.", {"type": "array"}, [11, 13]),
        ("The bug is in `cache = {}`.", {"type": "object"}, {"bug": "cache"}),
        ('Al.\nDATA: {"n": "old", "boss": {"n": 1},}', SCHEMA, {"n": 70}),
    ],
)
async def test_a_fragment_that_happens_to_fit_is_not_the_data(run_with, chair, schema, data):
    run = await run_with(Panel(chair=[chair, f"As in [1]: {json.dumps(data)}"]), table(output_schema=schema))
    assert run.result.data == data


async def test_a_classes_validators_hold_for_follow_ups_and_only_for_its_own_runs(open_rt):
    class Never(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def never(cls, n):
            raise ValueError("never")

    rt = await open_rt(Panel(chair='{"n": 1}'))
    strict = await rt.start(table(output_schema=Never), "Go")
    assert (await rt.run(table(output_schema=Never.model_json_schema()), "Go")).status == "succeeded"
    assert (await rt.wait(strict.id)).error.code == "invalid_output"
    assert (await rt.run(None, "More", session_id=strict.session_id)).error.code == "invalid_output"

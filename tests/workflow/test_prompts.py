from types import SimpleNamespace

import pytest

from roundtable import Table
from roundtable.domain.bundled import built_in_tables
from roundtable.runtime.table.resolve import ResolvedTable
from roundtable.workflow.messages import MessageBuilder, TablePrompts
from roundtable.workflow.prompts import Prompts, prompt_texts
from roundtable.workflow.sandbox import Sandbox
from roundtable.workflow.turns import Turn
from tests.support.panel import ASK, DISPATCH, Panel, prompt, refused, says, table


@pytest.mark.parametrize("name", ["default", "decision", "review", "solver", "research"])
async def test_each_built_in_table_runs_with_seats_that_differ(run_with, name):
    run = await run_with(panel := Panel(), name, model="main")
    seats = Table.load(name).seats
    assert (run.status, run.table) == ("succeeded", name)
    assert len({prompt(panel.of(seat.id)[0]) for seat in seats}) == len(seats) >= 3
    assert all(prompt(panel.of(seat.id)[0]).count(seat.instructions) == 1 for seat in seats)
    assert all(seat.description in prompt(panel.of("manager")[0]) for seat in seats)
    assert all("language of the task" in prompt(request) for request in panel.requests)
    assert len(built_in_tables()) == 7


async def test_later_prompts_keep_the_start_of_earlier_ones(run_with):
    await run_with(panel := Panel(cy=says(2)), table(), "The task")
    first, second = map(prompt, panel.of("ann"))
    start = first[: first.index("</task>")]
    assert second.startswith(start)


async def test_seats_and_runs_start_with_what_they_share(open_rt, tmp_path):
    (tmp_path / "a.md").write_text("Revenue rose, and so did costs.")
    (tmp_path / "b.md").write_text("Costs rose. Costs matter more than revenue.")
    rt = await open_rt(panel := Panel())
    seats = [{"id": "ann", "instructions": "Count."}, {"id": "bob", "instructions": "Doubt."}]
    for task in ("Revenue?", "Costs?"):
        await rt.run(Table(model="main", seats=seats), task, sources=[tmp_path / "a.md", tmp_path / "b.md"])
    (revenue, costs), (_, other_seat) = (map(prompt, panel.of(seat)) for seat in ("ann", "bob"))
    across_runs = revenue[: revenue.index("<task>")]
    assert costs.startswith(across_runs)
    assert "so did costs" in across_runs
    assert "Costs matter" in across_runs
    assert other_seat.startswith(costs[: costs.index("</task>")])


@pytest.mark.parametrize(("sentences", "tools"), [(200, []), (1, ["request_clarification"])], ids=["long", "no twin"])
async def test_instructions_stay_in_the_system_message_if_moving_them_gains_nothing(run_with, sentences, tools):
    rubric = "Count with care. " * sentences
    seats = [{"id": "ann", "instructions": rubric}, {"id": "bob", "tools": tools}]
    await run_with(panel := Panel(), Table(model="main", seats=seats))
    assert [message.content.count(rubric.strip()) for message in panel.of("ann")[0].messages] == [1, 0]


@pytest.mark.parametrize("instructions", ["Count twice.", "Count twice." + " Do." * 600], ids=["short", "long"])
@pytest.mark.parametrize("small", [False, True], ids=["usual", "small"])
@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"seat_system": "Rhyme. {{ agent.instructions }}"},
        {"seat_system": "Rhyme. {{ agent['instructions'] }}"},
        {"seat_system": "Rhyme. {{ instructions }}"},
        {"seat_system": "Rhyme."},
        {"seat_system": '{% include "_own.jinja" %}', "_own": "{{ agent.instructions }}"},
        {"seat": "{{ task }}"},
        {"seat": "{{ task }} {{ instructions }}"},
        {"seat": "{{ task }} {{ agent.instructions }}"},
        {"ranking": "{{ task }}"},
    ],
    ids=str,
)
def test_a_seat_gets_its_instructions_once_whatever_is_overridden(overrides, small, instructions):
    texts = prompt_texts(short=small, overrides=None) | {f"{name}.jinja": text for name, text in overrides.items()}
    prompts = TablePrompts(Table(seats=[{"id": "ann", "instructions": instructions}, {"id": "bob"}]), Prompts(texts))
    state = SimpleNamespace(run_id="run", clarification_keys=[], assumptions=[], note_keys=[])
    builder = MessageBuilder(prompts, (), state, {}, None, None, {})
    for name in ("seat", "ranking"):
        turn = Turn(key="r1/ann", agent_id="ann", stage="seat_round", round=1, task="Go", prompt=name)
        assert sum(message.content.count("Count twice.") for message in next(builder.versions(turn))) == 1


@pytest.mark.parametrize("mode", ["structured", "council"])
async def test_a_small_model_gets_short_prompts_and_no_routing_unless_the_table_asks(open_rt, monkeypatch, mode):
    rt = await open_rt(usual := Panel())
    await rt.run(table(mode=mode), "Go")
    monkeypatch.setattr(ResolvedTable, "is_small", lambda *_: True)
    rt = await open_rt(small := Panel(manager=[ASK, DISPATCH], cy=says(2)))
    first = await rt.run(table(mode=mode), "Go")
    assert (first.status, first.round, "manager" in small.calls) == ("succeeded", 1, False)
    assert len(prompt(small.of("ann")[0])) < len(prompt(usual.of("ann")[0])) / 2

    run = await rt.run(table(mode=mode, routing=True, max_rounds=2, vote="number"), "More", session_id=first.session_id)
    await rt.answer(run.pauses[0].id, "In 2031")
    assert (await rt.wait(run.id)).status == "succeeded"
    assert "In 2031" in prompt(small.requests[-1])


async def test_an_override_replaces_one_prompt_and_may_use_its_own_parts(run_with, tmp_path):
    (tmp_path / "seat.jinja").write_bytes(b'\xef\xbb\xbf{% include "_style.jinja" %}{{ agent.id }}: {{ task }}\r\n')
    (tmp_path / "_style.jinja").write_text("Rhyme.\n")
    await run_with(panel := Panel(), table(prompts_dir=tmp_path), "{{ 7 * 7 }}")
    assert panel.of("ann")[0].messages[1].content == "Rhyme.\nann: {{ 7 * 7 }}"
    assert "<task>" in prompt(panel.of("chair")[0])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("seats.jinja", "", "Did you mean 'seat.jinja'"),
        ("seat.jinja", "ok\n{% if %}", "seat.jinja, line 2"),
        ("seat.jinja", "{{ tsk }}", "Did you mean 'task'"),
        ("chair_system.jinja", "{{ task }}", "unknown variable 'task'"),
        ("seat.txt", "", "no .jinja file"),
    ],
)
async def test_a_wrong_override_is_refused_before_anything_is_paid_for(run_with, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with refused("invalid_table", cause):
        await run_with(Panel(), table(prompts_dir=tmp_path))


async def test_an_override_cannot_reach_python(run_with, tmp_path):
    (tmp_path / "manager.jinja").write_text("{{ task.__class__.__mro__ }}")
    run = await run_with(Panel(), table(prompts_dir=tmp_path))
    assert run.error.code == "invalid_table"
    assert "unsafe" in run.error.message


@pytest.mark.parametrize(
    "text",
    [
        '{% set x = 1 %}{% include "sets" %}{{ x }}',
        '{% include "shows" %}{% set x = 1 %}',
        '{% include "sets" %}{{ x }}{% include "late" %}',
        '{% autoescape true %}{% include "marks" %}{% endautoescape %}',
        '{% for x in "ab" %}{% include "shows" %}{% endfor %}',
        '{% set x = 3 %}{% include "counts" %}',
        '{% include "child" %}{% block part %}own{% endblock %}',
        '{% include "macros" %}{{ shout is defined }}',
        '{% include "lost" ignore missing %}{% include ["lost", "shows"] %}{% include "sho" ~ "ws" %}',
        '{% include "asks" without context %}{% include "asks" %}',
        '{% filter upper %}{% include "shows" %}{% endfilter %}',
    ],
)
def test_an_include_gives_what_jinja_itself_gives(text):
    sandbox = Sandbox(
        {
            "main": text,
            "sets": "{% set x = x + 1 %}{{ x }}",
            "shows": "x is {{ x }}\n",
            "late": '{% include "shows" %}{% set x = 1 %}',
            "marks": '{{ "<" ~ x }}',
            "asks": "{{ x is defined }}",
            "counts": '{{ x }}{% if x %}{% set x = x - 1 %}{% include "counts" %}{% endif %}',
            "parent": "[{% block part %}{% endblock %}]",
            "child": '{% extends "parent" %}{% block part %}{{ x }}{% endblock %}',
            "macros": "{% macro shout() %}{{ x }}!{% endmacro %}{{ shout() }}",
        }
    )
    assert sandbox.compiled("main").render(x=0) == sandbox.get_template("main").render(x=0)

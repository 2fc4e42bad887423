"""Batch rows from real runs. A task spells out what each seat says in each round, as in "1 2 2 > 1 1 1"."""

from dataclasses import replace

from roundtable.domain.batches import BatchRow
from roundtable.domain.runs import Usage
from roundtable.models import ModelError
from roundtable.testing import Reply
from tests.support.panel import ASK, DISPATCH, SEATS, Panel, events_of, says, table

MANAGER = {
    "ask": ASK,
    "fail": ModelError("Bad key."),
    "direct": {"decision": "direct", "answer": "1"},
}


def panel_for(script):
    """A seat's "-" is not seated, its "!" fails, and its "?" is no number. Each of its turns costs a cent."""
    if script in MANAGER:
        return Panel(manager=MANAGER[script])
    rounds = [dict(zip(SEATS, said.split(), strict=True)) for said in script.split(">")]

    def seat(request):
        said = rounds[request.round - 1][request.agent_id]
        return (
            ModelError("Down.") if said == "!" else Reply(says(said), input_tokens=90, output_tokens=10, cost_usd=0.01)
        )

    def manager(request):
        if request.round == len(rounds):
            return {"decision": "finish"}
        return DISPATCH | {"seats": [{"id": name} for name, said in rounds[request.round].items() if said != "-"]}

    return Panel(manager=manager, chair="Weighed.\nDISSENT: none", **dict.fromkeys(SEATS, seat))


async def rows_of(open_rt, scripts, expected=None, vote="number"):
    """Equal scripts share one run."""
    rt = await open_rt(models={f"model{number}": panel_for(one) for number, one in enumerate(dict.fromkeys(scripts))})
    rows = {}
    for number, script in enumerate(dict.fromkeys(scripts)):
        run = await rt.run(table(vote=vote), script, model=f"model{number}")
        opening = {
            event.agent_id: Usage(**event.data["usage"])
            for event in await events_of(rt, run.id, "turn.completed")
            if (event.data["stage"], event.data["round"]) == ("seat_round", 1)
        }
        rows[script] = BatchRow(0, script, run, expected=expected, opening=opening)
    return [replace(rows[script], number=number) for number, script in enumerate(scripts, start=1)]

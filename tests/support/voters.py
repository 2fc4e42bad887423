"""Made-up seats of known skill, whose votes follow from a row's number, and calibrations fitted on them."""

import random
import re

from roundtable.domain.calibration import VERDICT
from roundtable.fitting.calibration import fit_calibration
from roundtable.fitting.examples import Example, Pilot, Target
from roundtable.runtime.table.panel import panel_of
from roundtable.runtime.table.resolve import resolve
from roundtable.workflow.weighing.subjects import Votes, subjects_of
from tests.support.panel import Panel, says, table

CHOICES = ["A", "B", "C", "D"]
# The best seat is listed last. The weak ones make the same mistake, so they often outvote it.
SKILLS = {"ann": 0.5, "bob": 0.5, "cy": 0.5, "di": 0.6, "eve": 0.93}


def voting(**keys):
    return table(**{"seats": SKILLS, "vote": CHOICES, "routing": False, "max_rounds": 1, **keys})


def truth(number, choices=CHOICES):
    return random.Random(number).choice(choices)


def vote(number, seat, skills=SKILLS, choices=CHOICES):
    if random.Random(f"{number} {seat}").random() < skills[seat]:
        return truth(number, choices)
    return random.Random(f"wrong {number}").choice([one for one in choices if one != truth(number, choices)])


def rows(numbers):
    return [{"task": f"Row {number}?", "gold": truth(number)} for number in numbers]


def number_in(request):
    return int(re.search(r"Row (\d+)\?", request.messages[-1].content)[1])


def voters(skills=SKILLS):
    seats = {seat: lambda request: says(vote(number_in(request), request.agent_id, skills)) for seat in skills}
    return Panel(chair="So it is.", **seats)


def pilot(numbers, skills=SKILLS, choices=CHOICES, costs=None):
    examples = []
    for number in numbers:
        votes = {seat: vote(number, seat, skills, choices) for seat in skills}
        examples.append(Example({VERDICT: Votes(votes, votes)}, {VERDICT: truth(number, choices).lower()}))
    return Pilot(subjects_of(choices, None), costs or dict.fromkeys(skills), examples)


def fitted(of, on=None, **target):
    """A calibration for a table, without running its pilot."""
    return fit_calibration(of, panel_of(resolve(on or voting(), "main")), Target(**target))

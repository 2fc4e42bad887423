"""The job of the manual's page, as it stands there, and seats to play it."""

import re
from pathlib import Path

from roundtable import Roundtable
from tests.support.fields import fills
from tests.support.panel import Panel, prompt, says

DOI = "10.1000/182"
PAGE = Path(__file__).parents[2] / "docs/flow-screening.md"
JOB = {"__name__": __name__}
exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], JOB)
SCREEN = JOB["screen"]
INCLUDED = {"include": True, "patients": 120, "country": None}


def seats(*votes):
    """They vote so, and get the number of patients right only once they are told that it was wrong."""

    def seat(vote):
        def reply(request):
            if "Extract" not in prompt(request):
                return says(vote)
            return fills(patients=120 if "number 210" in prompt(request) else 210, country=None)

        return reply

    return Panel(**{one["id"]: seat(vote) for one, vote in zip(JOB["SEATS"], votes, strict=True)})


def app(db):
    return Roundtable(db, models={"main": seats("yes", "yes", "no", "no")}, flows=[SCREEN])

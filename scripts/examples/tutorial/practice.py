"""Stand-ins for language models, for docs/tutorial.md. They play written replies, so they need no key.

Give a command `--app practice:make`, and name one of the models `ada`, `bo` and `cy`.
"""

from functools import partial

from roundtable import Roundtable
from roundtable.models import ModelError, ModelRequest
from roundtable.testing import FunctionModel

PRIME = {
    "ada": "7 x 11 x 13 = 1,001, so it is not a prime.\nANSWER: no",
    "bo": "It is odd, and neither 3 nor 5 divides it.\nANSWER: yes",
    "cy": "1,001 / 7 = 143, with nothing left over.\nANSWER: no",
    "chair": "No. 1,001 is 7 x 11 x 13. One seat stopped looking for factors at 5.\nANSWER: no",
}

QUESTION = {
    "decision": "clarification",
    "question": "How many machines write to the database?",
    "assumption": "One machine does.",
}
POSTGRES = {
    "builder": "SQLite serves one machine well, and needs no upkeep.\nANSWER: stay",
    "operator": "Postgres adds a server to patch and to back up.\nANSWER: stay",
    "skeptic": "A move only gets harder as the data grows.\nANSWER: move",
    "chair": "Stay on SQLite until a second machine has to write.\nANSWER: stay",
}

# Each paper's fields, as a value and the quote for it.
TRIALS = {
    "aspirin.txt": {"patients": (120, "We enrolled 120 adults"), "country": ("Peru", "two clinics in Peru")},
    "exercise.txt": {"patients": (85, "85 were enrolled"), "country": ("Norway", "in Bergen, Norway")},
    # The paper names no country: this quote is made up, for the quote check to catch.
    "sleep.txt": {"patients": (40, "Forty students took part"), "country": ("Canada", "a university in Canada")},
}
MISREAD = {"patients": (310, "We screened 310 people")}


def reply(model: str, request: ModelRequest) -> str | dict:
    prompt = "\n".join(message.content for message in request.messages)
    agent = request.agent_id
    if "1,001" in prompt:
        return PRIME["chair" if agent == "chair" else model]
    if "Postgres" in prompt and agent == "manager":
        return {"decision": "dispatch"} if "<clarification>" in prompt else QUESTION
    if "Postgres" in prompt and agent in POSTGRES:
        return POSTGRES[agent]
    for paper in TRIALS:
        if paper in prompt:
            return "One seat counted the people who were screened." if agent == "chair" else fill_in(model, paper)
    raise ModelError("The practice models know only the tutorial's tasks. For this one, name a real model.")


def fill_in(model: str, paper: str) -> dict:
    claims = TRIALS[paper]
    if (model, paper) == ("bo", "exercise.txt"):
        claims = claims | MISREAD
    fields = {name: {"value": value, "source": paper, "quote": quote} for name, (value, quote) in claims.items()}
    return {"notes": "", "fields": fields}


MODELS = {name: FunctionModel(partial(reply, name)) for name in ("ada", "bo", "cy")}


def make(db: str) -> Roundtable:
    return Roundtable(db, models=MODELS)

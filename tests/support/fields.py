"""A table that votes on fields, a paper, and what seats say about it."""

from tests.support.panel import table

PAPER = "We enrolled 120 adults in Peru. Of them, 64 got aspirin."
SCHEMA = {
    "type": "object",
    "properties": {
        "patients": {"type": ["integer", "null"]},
        "country": {"type": ["string", "null"], "description": "The nation"},
    },
    "required": ["patients", "country"],
}


def claim(value, quote, source="trial.txt"):
    return {"value": value, "source": source, "quote": quote}


def fills(**fields):
    """A seat's reply. Each keyword is a `claim`, or a value without a quote."""
    claims = {name: one if isinstance(one, dict) and "quote" in one else {"value": one} for name, one in fields.items()}
    return {"notes": "", "fields": claims}


def voting(**keys):
    return table(**{"vote": "fields", "routing": False, "output_schema": SCHEMA, **keys})


PATIENTS = claim(120, "We enrolled 120 adults")
COUNTRY = claim("Peru", "adults in Peru")

"""Numbers, times and stages in words."""

from datetime import UTC, datetime

from roundtable.domain.runs import Usage
from roundtable.domain.text import counted
from roundtable.report import wording

SHORT_ID = 8
# The mark of an estimate, in a form that every terminal has.
_ABOUT = "~"
_STAGES = {
    "manager_dispatch": "Decision",
    "peer_ranking": "Ranking",
    "synthesis": "Answer",
    "validation": "Data",
    "code_task": "Code task",
}


def cost(usage: Usage) -> str:
    return wording.cost(usage, about=_ABOUT)


def brief_usage(usage: Usage) -> str:
    return f"{wording.tokens(usage, about=_ABOUT)} tokens · cost {cost(usage)}"


def full_usage(usage: Usage) -> str:
    about = _ABOUT if usage.estimated else ""
    tokens = f"{about}{usage.input_tokens:,} tokens in, {about}{usage.output_tokens:,} out{about and ' (estimated)'}"
    return f"{counted(usage.model_calls, 'model call')}, {tokens}, cost {cost(usage)}"


def duration(seconds: float) -> str:
    whole = max(0, int(seconds))
    for size, unit, part_size, part_unit in ((86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            return f"{whole // size}{unit} {whole % size // part_size}{part_unit}"
    return f"{whole}s"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def deadline(moment: datetime) -> str:
    left = (moment - datetime.now(UTC)).total_seconds()
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S} (in {duration(left)})"


def stage_title(stage: str, round_number: int) -> str:
    return f"Round {round_number}" if stage == "seat_round" else _STAGES.get(stage, stage)

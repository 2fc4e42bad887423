"""Numbers, times and stages in words."""

from collections.abc import Sequence
from datetime import UTC, datetime

from roundtable.domain.runs import Usage
from roundtable.domain.text import counted

SHORT_ID = 8
STATUS_STYLES = {"succeeded": "green", "failed": "red", "waiting_input": "yellow", "cancelled": "dim"}
_STAGES = {
    "manager_dispatch": "Decision",
    "peer_ranking": "Ranking",
    "synthesis": "Answer",
    "validation": "Data",
    "code_task": "Code task",
}


def cost(usage: Usage) -> str:
    if usage.cost_usd is None:
        return "unknown"
    return dollars(usage.cost_usd, _about(usage))


def dollars(amount: float, about: str = "") -> str:
    if amount == 0:
        return "$0"
    if amount < 0.0001:
        return "<$0.0001"
    return f"{about}${amount:,.{2 if amount >= 1 else 4}f}"


def brief_usage(usage: Usage) -> str:
    return f"{_about(usage)}{usage.input_tokens + usage.output_tokens:,} tokens · cost {cost(usage)}"


def full_usage(usage: Usage) -> str:
    about, estimated = _about(usage), " (estimated)" if usage.estimated else ""
    tokens = f"{about}{usage.input_tokens:,} tokens in, {about}{usage.output_tokens:,} out{estimated}"
    return f"{counted(usage.model_calls, 'model call')}, {tokens}, cost {cost(usage)}"


def duration(seconds: float) -> str:
    whole = max(0, int(seconds))
    for size, unit, part_size, part_unit in (
        (86_400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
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


def speaker(scope: Sequence[str], agent_id: str | None) -> str:
    """An agent's name, after those of the seats at which its table sits."""
    return "/".join(filter(None, [*scope, agent_id]))


def _about(usage: Usage) -> str:
    return "~" if usage.estimated else ""

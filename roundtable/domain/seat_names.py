"""Ids for seats that are known only by their models."""

import re
from collections.abc import Sequence
from itertools import count


def seat_ids(models: Sequence[str]) -> list[str]:
    """Each model's name without its provider, with a number if that is taken."""
    taken = {"manager", "chair"}
    ids = []
    for model in models:
        bare = (model.partition(":")[2] or model).rpartition("/")[2]
        name = re.sub(r"[^\w.-]+", "-", bare)[:56].strip(".-") or "seat"
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        ids.append(next(one for one in names if one.casefold() not in taken))
        taken.add(ids[-1].casefold())
    return ids

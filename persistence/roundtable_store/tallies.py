"""Keeping count of the runs that have ended, by tenant and status."""

from functools import cache
from typing import Any

from sqlalchemy import BigInteger, Insert, Integer, Select, Text, bindparam, select

from roundtable_store.dialects import upsert
from roundtable_store.schema import runs, tallies


def add_to_tallies(dialect: str, changes: Select[Any, Any, int, int]) -> Insert:
    """`changes` gives a tenant, a status, a shard and a number of runs."""
    insert = upsert(dialect, tallies).from_select(list(tallies.c), changes)
    return insert.on_conflict_do_update(
        index_elements=list(tallies.primary_key), set_={"runs": tallies.c.runs + insert.excluded.runs}
    )


@cache
def tally_of_run(dialect: str) -> Insert:
    given = (
        bindparam("ended_as", type_=Text),
        bindparam("in_shard", type_=Integer),
        bindparam("change", type_=BigInteger),
    )
    return add_to_tallies(dialect, select(runs.c.tenant_id, *given).where(runs.c.pk == bindparam("run_pk")))

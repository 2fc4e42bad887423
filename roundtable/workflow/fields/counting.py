"""Counting a field. Each leaf of an object and each member of a list is a vote like any other."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from roundtable.workflow.fields.schema import Field
from roundtable.workflow.fields.values import compared, shown, without_refused_nulls
from roundtable.workflow.vote import Count, count

# Stands for the value of a seat that gave none that could be read.
ABSTAINS: Any = object()


@dataclass(frozen=True, slots=True)
class Leaf:
    """One count within a field, and the value that won it."""

    value: Any
    counted: Count


@dataclass(frozen=True, slots=True)
class FieldCount:
    """A field's winning value. `counted` speaks for all its `leaves`, and is as weak as the weakest."""

    value: Any
    counted: Count
    leaves: list[Leaf]

    @property
    def is_tied(self) -> bool:
        return any(len(leaf.counted.leaders) > 1 for leaf in self.leaves)

    @property
    def dissenters(self) -> set[str]:
        return {seat for leaf in self.leaves for seat in leaf.counted.dissenters}

    @property
    def abstainers(self) -> set[str]:
        return {seat for leaf in self.leaves for seat in leaf.counted.abstained}


def count_field(field: Field, held: Mapping[str, Any], favoured: Collection[str] = ()) -> FieldCount:
    """Count the value that each seat holds, or `ABSTAINS`. Unless it has parts, that of the `favoured` seats wins."""
    whole = _count_whole(field, held, () if field.parts or field.member else favoured)
    given = [value for value in held.values() if value is not ABSTAINS and value is not None]
    if field.parts and given and all(isinstance(value, dict) for value in given):
        value, leaves = _by_leaf(field, held)
    elif field.member and given and all(map(_is_list_of_scalars, given)):
        value, leaves = _by_member(field.member, held)
        # No seat may have said that the list is empty, or that it is shorter than its schema allows.
        if not value or not field.accepts(value):
            return FieldCount(whole.value, whole.counted, [whole])
    else:
        return FieldCount(whole.value, whole.counted, [whole])
    least = min((leaf.counted for leaf in leaves), key=strength)
    is_held_whole = compared(field, value) == compared(field, whole.value) and whole.counted.backers == least.backers
    if is_held_whole and isinstance(value, list):
        value = whole.value  # In the order that its seats gave.
    return FieldCount(value, whole.counted if is_held_whole else least, leaves)


def strength(counted: Count) -> tuple[bool, bool, bool, int]:
    """What sorts counts from the least agreed: ties, then other disputes, each by its backers. Empty ones go last."""
    return not counted.voters, len(counted.leaders) < 2, not counted.dissenters, len(counted.backers)


def about(name: str, counted: Count) -> Count:
    """The count with the name of what it is about before each position."""
    return replace(counted, positions={f"{name}: {position}": seats for position, seats in counted.positions.items()})


def _count_whole(field: Field, held: Mapping[str, Any], favoured: Collection[str]) -> Leaf:
    spellings: dict[str, str] = {}
    positions = {
        seat: None if value is ABSTAINS else spellings.setdefault(compared(field, value), shown(value))
        for seat, value in held.items()
    }
    counted = count(positions, form=str, favoured=favoured)
    return Leaf(held[counted.backers[0]] if counted.backers else None, counted)


def _by_leaf(field: Field, held: Mapping[str, Any]) -> tuple[Any, list[Leaf]]:
    """Count each property. A seat that says null for the object says so for each of them."""
    counts = {
        name: count_field(part, {seat: _part_of(value, name) for seat, value in held.items()})
        for name, part in field.parts.items()
    }
    values = {name: counted.value for name, counted in counts.items()}
    leaves = [Leaf(leaf.value, about(name, leaf.counted)) for name, one in counts.items() for leaf in one.leaves]
    is_reported = any(value is not None for value in values.values())
    return without_refused_nulls(field, values) if is_reported else None, leaves


def _part_of(value: Any, name: str) -> Any:
    return value.get(name, ABSTAINS) if isinstance(value, dict) else value


def _by_member(member: Field, held: Mapping[str, Any]) -> tuple[list[Any], list[Leaf]]:
    """Count for each member whether the list has it."""
    listed = {seat: dict(_numbered(member, value or ())) for seat, value in held.items() if value is not ABSTAINS}
    candidates: dict[tuple[str, int], Any] = {}
    for members in listed.values():
        for key, value in members.items():
            candidates.setdefault(key, value)
    kept = []
    leaves = []
    for key, value in candidates.items():
        stances = {seat: f"{'with' if key in own else 'without'} {shown(value)}" for seat, own in listed.items()}
        counted = count({seat: stances.get(seat) for seat in held}, form=str)
        is_kept = key in listed[counted.backers[0]]
        kept += [value] if is_kept else []
        leaves.append(Leaf(value if is_kept else None, counted))
    return kept, leaves


def _numbered(member: Field, values: Any) -> Iterator[tuple[tuple[str, int], Any]]:
    """Each member under a key that tells its repeats apart."""
    seen = Counter[str]()
    for value in values:
        seen[form := compared(member, value)] += 1
        yield (form, seen[form]), value


def _is_list_of_scalars(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(member, list | dict) for member in value)

"""Which calls run, which wait for a person, and which are refused."""

from typing import Literal, get_args

from roundtable.domain.tooling import Risk, WritePolicy

Gate = Literal["run", "confirm", "refuse"]

_GATES: dict[WritePolicy, dict[Risk, Gate]] = {
    "read_only": {"write": "refuse", "high": "refuse"},
    "confirm_all": {"write": "confirm", "high": "confirm"},
    "confirm_high_risk": {"high": "confirm"},
    "allow": {},
}


def gate(policy: WritePolicy, risk: Risk) -> Gate:
    return _GATES[policy].get(risk, "run")


def stricter(one: WritePolicy, other: WritePolicy) -> WritePolicy:
    return min(one, other, key=list(_GATES).index)


def riskier(one: Risk, other: Risk) -> Risk:
    return max(one, other, key=get_args(Risk).index)

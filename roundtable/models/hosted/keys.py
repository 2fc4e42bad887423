"""Reading a key from the environment."""

import os
from collections.abc import Sequence

from roundtable.domain.errors import SetupError


def read_key(name: str, variables: Sequence[str]) -> tuple[str, str]:
    """The first of the variables that is set, and its key."""
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise SetupError(f"{variable} holds a character that no key has. Set it again.", code="missing_key")
            return variable, key
    raise SetupError(f"The model '{name}' needs a key. Set {' or '.join(variables)}.", code="missing_key")

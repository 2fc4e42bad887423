"""The `roundtable` command. Each subcommand parses, calls the library, and prints."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Carry out one command, and return its exit status."""
    try:
        # Imported here, so that Ctrl-C during start-up prints no traceback either.
        from roundtable.cli.app import execute

        return execute(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return 130

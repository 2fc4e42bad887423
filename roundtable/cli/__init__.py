"""The `roundtable` command. Each subcommand parses, calls the library, and prints."""

import gc
import logging
import sys
import warnings
from collections.abc import Sequence


def program() -> int:
    """Run `main` in a process of its own. Looking for cycles would take a quarter of a short command's time."""
    gc.set_threshold(100_000)
    # openpyxl warns of what it would drop on saving a workbook, and we never save one that we read.
    warnings.filterwarnings("ignore", module="openpyxl")
    # Without a handler, Python would print the MCP SDK's complaints, which quote the server, on the terminal.
    for name in ("mcp", "client"):
        logging.getLogger(name).addHandler(logging.NullHandler())
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Carry out one command, and return its exit status."""
    try:
        # Imported here, so that Ctrl-C during start-up prints no traceback either.
        from roundtable.cli.app import execute

        return execute(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return 130

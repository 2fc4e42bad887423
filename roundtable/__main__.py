"""`python -m roundtable` is the `roundtable` command."""

from roundtable.cli import program

raise SystemExit(program())

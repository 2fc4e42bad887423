"""The public surface: Python's names, the HTTP API and the commands.

The two .txt files list today's, so that a change shows in a diff. `released/` has each release's, which never changes.
"""

from pathlib import Path

from tests.pins import commands, openapi, python

HERE = Path(__file__).parent
# docs/command-line.md is the list of today's commands.
LISTS = {HERE / "python.txt": python, HERE / "openapi.txt": openapi}
SURFACES = {"python": python, "openapi": openapi, "commands": commands}
RELEASED = HERE / "released"

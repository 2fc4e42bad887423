"""The public surface, a line for each fact. `python -m tests.pins` writes the two lists anew.

A line may be added. One that goes or changes is a promise broken.
"""

from pathlib import Path

from tests.pins import openapi, python

PINS = {Path(__file__).with_name(f"{name}.txt"): module for name, module in [("python", python), ("openapi", openapi)]}

"""What is listed in tests/pins must keep working in every later release."""

import pytest

from tests.pins import PINS


@pytest.mark.parametrize("path", PINS, ids=lambda path: path.stem)
def test_the_public_surface_is_as_pinned(path):
    pinned, present = set(path.read_text().splitlines()), set(PINS[path].lines())
    assert sorted(pinned - present) == [], "These are gone or changed, which breaks those who use them."
    assert sorted(present - pinned) == [], "If these are meant to be public for good, run: python -m tests.pins"

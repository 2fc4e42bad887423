"""What a release has made public must keep working in every later one."""

import gzip
import json

import pytest

from tests.pins import LISTS, RELEASED, SURFACES

RELEASES = sorted({"d7e6da5.json.gz", *(path.name for path in RELEASED.glob("*.json.gz"))})


@pytest.mark.parametrize("surface", SURFACES)
@pytest.mark.parametrize("release", RELEASES)
def test_nothing_that_was_released_is_broken(release, surface):
    released = json.loads(gzip.decompress((RELEASED / release).read_bytes()))[surface]
    assert list(SURFACES[surface].breaks(released, SURFACES[surface].describe())) == []


@pytest.mark.parametrize("path", LISTS, ids=lambda path: path.stem)
def test_the_public_surface_is_as_listed(path):
    listed = set(path.read_text().splitlines())
    present = set(LISTS[path].lines(LISTS[path].describe()))
    advice = "If this change is meant for good, run: python -m tests.pins"
    assert sorted(listed - present) == [], advice
    assert sorted(present - listed) == [], advice

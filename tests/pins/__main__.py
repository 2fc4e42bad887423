import argparse
import gzip
import json

from tests.pins import LISTS, RELEASED, SURFACES

parser = argparse.ArgumentParser("python -m tests.pins", description="Write the lists of the public surface anew.")
parser.add_argument("--release", metavar="NAME", help="also freeze it for good, as that of this release")
release = parser.parse_args().release

for path, surface in LISTS.items():
    path.write_text("".join(f"{line}\n" for line in surface.lines(surface.describe())))

if release:
    if (frozen := RELEASED / f"{release}.json.gz").exists():
        parser.error(f"{frozen} is released, and must stay as it is.")
    described = {name: surface.describe() for name, surface in SURFACES.items()}
    frozen.write_bytes(gzip.compress(json.dumps(described).encode(), mtime=0))

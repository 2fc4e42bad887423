"""The checks that a docx or xlsx file passes before a parser sees it."""

import io
import zipfile
from collections.abc import Iterator, Mapping

from roundtable.files.errors import UnreadableError

UNPACKED_MB = 200
PARTS = 10_000


def checked_parts(content: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and content of each XML part."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if len(members) > PARTS:
            raise UnreadableError(f"it has more than {PARTS:,} parts")
        if sum(member.file_size for member in members) > UNPACKED_MB * 1_000_000:
            raise UnreadableError(f"it unpacks to more than {UNPACKED_MB} MB")
        for member in members:
            name = member.filename.replace("\\", "/").lstrip("/")  # Some exporters write Windows paths.
            if name.endswith((".xml", ".rels")):
                with archive.open(member) as file:
                    # With a size, so that a member that lies about its own is not unpacked any further.
                    xml = file.read(member.file_size)
                if b"<!ENTITY" in xml:
                    raise UnreadableError("it defines XML entities, which Office files never do")
                yield name, xml


def zipped(parts: Mapping[str, bytes]) -> bytes:
    """An archive of these parts, for a library that reads only whole files."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return file.getvalue()

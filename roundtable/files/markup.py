"""The XML of Office files, without namespaces. Those differ between the usual format and the Strict one."""

import posixpath
from collections.abc import Mapping
from xml.etree.ElementTree import Element, fromstring

from roundtable.files.errors import UnreadableError

XML_TAGS = 10_000_000


def parse(xml: bytes | None) -> Element:
    """The root element, which is empty for a part that the file lacks."""
    if xml and xml.count(b"<") > XML_TAGS:
        raise UnreadableError(f"it has more than {XML_TAGS:,} XML tags")
    root = fromstring(xml or b"<none/>")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.attrib:
            element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    return root


def value(element: Element | None, path: str, default: str = "") -> str:
    """The `val` of the element at this path."""
    found = None if element is None else element.find(path)
    return default if found is None else found.get("val", default)


def number(element: Element | None, path: str, default: int = 0) -> int:
    text = value(element, path)
    return int(text) if text.removeprefix("-").isdecimal() else default


def is_on(switch: Element | None) -> bool:
    """Whether a setting such as <strike/> is there, and not turned off."""
    return switch is not None and switch.get("val") not in ("0", "false", "off")


def related(parts: Mapping[str, bytes], part: str) -> dict[str, str]:
    """The names of the parts that this one refers to, by id."""
    folder, name = posixpath.split(part)
    return {
        link.get("Id", ""): posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
        for link in parse(parts.get(f"{folder}/_rels/{name}.rels"))
    }

"""The numbers of list items and headings, which Word works out as it shows a document."""

import re
from xml.etree.ElementTree import Element

from roundtable.files.markup import is_on, number, value
from roundtable.files.symbols import UNKNOWN
from roundtable.tools.sources.readers.word.styles import Styles

_LEVELS = 9
_HIGHEST = 32_767  # Word's own limit.
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_ALPHABETS = {"Letter": "abcdefghijklmnopqrstuvwxyz", "russian": "абвгдежзиклмнопрстуфхцчшщыэюя"}
_SERIES = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ganada": "가나다라마바사아자차카타파하",
    "aiueoFullWidth": "アイウエオカキクケコサシスセソタチツテト",
    "cardinalText": ["One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine", "Ten"],
    "ordinalText": ["First", "Second", "Third", "Fourth", "Fifth", "Sixth", "Seventh", "Eighth", "Ninth", "Tenth"],
}


class Numbering:
    """Counts the paragraphs of a document, which must be given to `label` in order."""

    def __init__(self, root: Element, styles: Styles) -> None:
        self._styles = styles
        self._lists = {one.get("numId", ""): one for one in root.findall("num")}
        self._definitions = {one.get("abstractNumId", ""): one for one in root.findall("abstractNum")}
        self._by_list_style = {value(one, "styleLink"): one for one in self._definitions.values()}
        # Lists with one definition count on from each other, unless they override its start.
        self._counts: dict[Element, dict[int, int]] = {}
        self._begun: set[tuple[Element, int]] = set()

    def label(self, paragraph: Element) -> str:
        """Count the paragraph, and give its label, such as "2.1" or "(b)". A bullet gives none."""
        style = self._styles.of_paragraph(paragraph)
        holders = [paragraph, *self._styles.lineage(style)]
        listed = self._lists.get(next(filter(None, (value(it, "pPr/numPr/numId") for it in holders)), ""))
        definition = self._definitions.get(value(listed, "abstractNumId"))
        if link := value(definition, "numStyleLink"):
            definition = self._by_list_style.get(link)
        if listed is None or definition is None:
            return ""
        levels = {int(one.get("ilvl", 0)): one for one in [*definition.findall("lvl"), *listed.iter("lvl")]}
        depth = _depth(holders, levels)
        if (level := levels.get(depth)) is None:
            return ""
        counts = self._count(listed, definition, levels, depth)
        if _format(level) == "bullet" or is_on(level.find("rPr/vanish")):
            return ""

        def shown(placeholder: re.Match[str]) -> str:
            at = int(placeholder[1]) - 1
            form = _format(levels.get(at))
            legal = is_on(level.find("isLgl")) and form != "decimalZero"
            return _written(counts[at], "decimal" if legal else form) if at in counts else ""

        return re.sub(r"%([1-9])", shown, value(level, "lvlText")).strip()

    def _count(self, listed: Element, definition: Element, levels: dict[int, Element], depth: int) -> dict[int, int]:
        counts = self._counts.setdefault(definition, {})
        for at in range(depth + 1):
            override = listed.find(f"lvlOverride[@ilvl='{at}']")
            if value(override, "startOverride") and (listed, at) not in self._begun:
                self._begun.add((listed, at))
                counts.pop(at, None)
            if at not in counts:
                counts[at] = number(override, "startOverride", number(levels.get(at), "start"))
            elif at == depth:
                counts[at] += 1
        for deeper in range(depth + 1, _LEVELS):
            if depth < number(levels.get(deeper), "lvlRestart", deeper):
                counts.pop(deeper, None)
        return counts


def _depth(holders: list[Element], levels: dict[int, Element]) -> int:
    """The level that the paragraph or its nearest style asks for, or that names that style."""
    by_style = {value(level, "pStyle"): depth for depth, level in levels.items()}
    for holder in holders:
        if (style := holder.get("styleId")) and style in by_style:
            return by_style[style]
        if value(holder, "pPr/numPr/ilvl"):
            return min(number(holder, "pPr/numPr/ilvl"), _LEVELS)
    return 0


def _format(level: Element | None) -> str:
    return value(level, "numFmt") or value(level, ".//Fallback/numFmt", "decimal")


def _written(count: int, form: str) -> str:
    if form == "none":
        return ""
    if form == "decimalZero":
        return f"{count:02}"
    if form in _SERIES and 0 < count <= len(_SERIES[form]):
        return _SERIES[form][count - 1]
    if form.startswith("decimal") or not 0 < count <= _HIGHEST:
        return str(count)
    if form == "ordinal":
        return f"{count}{'th' if count % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(count % 10, 'th')}"
    if "Counting" in form and form.startswith(("chinese", "japanese", "taiwanese")) and count < 100:
        digits = ["", *"一二三四五六七八九"]
        tens, ones = divmod(count, 10)
        return (digits[tens] if tens > 1 else "") + ("十" if tens else "") + digits[ones]
    letters = _in_letters(count, form)
    return letters.upper() if "upper" in form.lower() else letters


def _in_letters(count: int, form: str) -> str:
    if form.endswith("Roman"):
        text = ""
        for letters, worth in _ROMAN.items():
            times, count = divmod(count, worth)
            text += letters * times
        return text
    for name, alphabet in _ALPHABETS.items():
        if name in form:
            rounds, place = divmod(count - 1, len(alphabet))
            return alphabet[place] * (rounds + 1)
    return UNKNOWN

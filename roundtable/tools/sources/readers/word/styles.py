"""The formatting that applies to some text, from the document's defaults, its styles and the text itself."""

from xml.etree.ElementTree import Element

from roundtable.files.markup import is_on, value

Properties = dict[str, Element]

# When both a paragraph's style and a character style turn one of these on, they cancel out.
_TOGGLES = ("strike", "vanish")


class Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in root.iter("style")}
        self._defaults = _properties(root.find("docDefaults/rPrDefault/rPr"))
        usual = (
            name
            for name, style in self._styles.items()
            if style.get("type") == "paragraph" and style.get("default") in ("1", "true", "on")
        )
        self._usual = next(usual, "")
        self._inherited: dict[str, Properties] = {}

    def of_paragraph(self, paragraph: Element) -> str:
        """The id of the paragraph's style."""
        return value(paragraph, "pPr/pStyle", self._usual)

    def lineage(self, name: str) -> list[Element]:
        """The style and those that it is based on, nearest first."""
        styles: list[Element] = []
        while (style := self._styles.get(name)) is not None and style not in styles:
            styles.append(style)
            name = value(style, "basedOn")
        return styles

    def of_run(self, own: list[Element], paragraph_style: str, table_style: str) -> Properties:
        """The properties of a run whose own rPr elements these are."""
        direct = {setting.tag: setting for group in own for setting in group}
        by_paragraph = self._of_style(paragraph_style)
        by_character = self._of_style(direct["rStyle"].get("val", "") if "rStyle" in direct else "")
        properties = _overlaid(self._defaults, self._of_style(table_style), by_paragraph, by_character)
        for toggle in _TOGGLES:
            if is_on(by_paragraph.get(toggle)) and toggle in by_character:
                properties[toggle] = Element(toggle, val="0" if is_on(by_character[toggle]) else "1")
        return _overlaid(properties, direct)

    def _of_style(self, name: str) -> Properties:
        if name not in self._inherited:
            self._inherited[name] = _overlaid(*(_properties(it.find("rPr")) for it in reversed(self.lineage(name))))
        return self._inherited[name]


def _properties(group: Element | None) -> Properties:
    return {} if group is None else {setting.tag: setting for setting in group}


def _overlaid(*layers: Properties) -> Properties:
    """Later layers win. One that names a font only for other scripts leaves the Latin font as it was."""
    return {
        tag: setting
        for layer in layers
        for tag, setting in layer.items()
        if tag != "rFonts" or setting.attrib.keys() & {"ascii", "hAnsi", "asciiTheme"}
    }

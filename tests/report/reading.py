"""Reports as a reader gets them: parsed, and with Markdown shown by a renderer that allows HTML and images."""

from lxml import html
from markdown_it import MarkdownIt

PERMISSIVE = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def parsed(text, kind="html"):
    return html.document_fromstring(text if kind == "html" else f"<body>{PERMISSIVE.render(text)}</body>")


def words(element):
    return " ".join(element.text_content().split())


def texts(page, path):
    return [words(element) for element in page.xpath(path)]


def visible(page):
    return " ".join(texts(page, "//body/*[not(self::script)]"))


def table_under(page, heading):
    """The rows of the table whose first column has this heading, by their first cell."""
    (table,) = page.xpath("//table[thead/tr/th[1] = $heading]", heading=heading)
    rows = [texts(row, "th | td[not(@class = 'plot')]") for row in table.xpath("tbody/tr | tfoot/tr")]
    return {first: rest for first, *rest in rows}

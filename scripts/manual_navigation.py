"""A hook of MkDocs that makes the site's navigation from docs/index.md, so that the pages are listed once."""

import re
from pathlib import Path


def navigation(index: str) -> list[dict]:
    """The pages that begin the rows of the index's tables, grouped under its headings of the second and third level."""
    sections: list[dict] = []
    for line in index.splitlines():
        if line.startswith("## "):
            section = group = []
            sections.append({line.removeprefix("## "): section})
        elif line.startswith("### "):
            group = []
            section.append({line.removeprefix("### "): group})
        elif row := re.match(r"\| \[(.+?)\]\((.+?\.md)\)", line):
            group.append({row[1]: row[2]})
    return [{"Start": "index.md"}, *sections]


def on_config(config: dict) -> None:
    config["nav"] = navigation(Path(config["docs_dir"], "index.md").read_text(encoding="utf-8"))

"""The templates, set up so that whatever they print is escaped. Each function of `wording` is a filter."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from inspect import getmembers, isfunction
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from roundtable.domain.text import clean_text, counted, excerpt
from roundtable.report import markdown, prose, wording

Format = Literal["html", "markdown"]


@dataclass(frozen=True, slots=True)
class Asset:
    """A stylesheet or a script, with the hash by which a content security policy allows it."""

    text: Markup
    digest: Markup


def render(page: str, format: Format, **values: Any) -> str:  # noqa: A002
    text = environment(format).get_template(f"{page}.jinja").render(values)
    return clean_text(text).strip() + "\n"


@cache
def environment(format: Format) -> Environment:  # noqa: A002
    templates = Environment(
        loader=PackageLoader(__package__, f"templates/{format}"),
        # In Markdown too, since it is what marks a macro's output as escaped already.
        autoescape=True,
        finalize=markdown.line if format == "markdown" else None,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= dict(getmembers(wording, isfunction)) | {"excerpt": excerpt, "counted": counted}
    templates.filters["number"] = "{:,}".format
    templates.filters["by_label"] = partial(groupby, key=attrgetter("label"))
    templates.globals |= {"STATES": wording.STATES, "PAUSES": wording.PAUSES, "JUDGED": wording.JUDGED}
    templates.globals["FIELD_KEY"] = wording.FIELD_KEY
    if format == "markdown":
        templates.filters |= {"prose": markdown.rewritten, "fenced": markdown.fenced, "quoted": markdown.quoted}
    else:
        templates.filters |= {"prose": prose.as_html, "phrase": prose.phrase_as_html}
        templates.globals["asset"] = asset
    return templates


@cache
def asset(*names: str) -> Asset:
    text = "\n".join((files(__package__) / "templates" / "html" / name).read_text(encoding="utf-8") for name in names)
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return Asset(Markup(text), Markup(f"'sha256-{digest}'"))

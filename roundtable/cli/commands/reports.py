"""Writing the report of a run or a batch."""

import os
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from rich.console import Group

from roundtable.cli.files import REPORT, STDOUT, report_beside, report_of_batch
from roundtable.cli.opening import AnyRoundtable, opened
from roundtable.cli.options import DEFAULTS, Options, Out, OutFile
from roundtable.cli.text import unbroken
from roundtable.cli.views.layout import SHORT_ID
from roundtable.domain.errors import InvalidInputError

Format = Literal["html", "markdown"]

_FORMATS: dict[str, Format] = {"html": "html", "htm": "html", "md": "markdown", "markdown": "markdown"}


async def report(
    target: str,
    other: str | None = None,
    /,
    *,
    file: OutFile = None,
    format: Annotated[Literal["html", "markdown", "md"] | None, Parameter(metavar="FORMAT")] = None,  # noqa: A002
    expected_column: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Write the report of a run or a batch, or compare two batches, as one file.

    Args:
        target: A run's id, a batch's name, or a batch's output file.
        other: A second batch, to compare with the first on the rows that they share.
        file: Where to write it, or - for stdout. By default run-ID.html, or beside the batch's output.
        format: By default what the suffix of --out says, or else html.
        expected_column: A batch's column with the right answers, to score the panel. Of fields, as in gold_{field}.
    """
    if file is not None and file != STDOUT:
        REPORT.check(Path(file))
    chosen = _format(format, file)
    async with opened(options, out) as rt:
        text = await rt.report(target, other, format=chosen, expected_column=expected_column)
        suffix = ".html" if chosen == "html" else ".md"
        of_pair = other and f"{Path(target).stem}-against-{Path(other).stem}{suffix}"
        file = file or of_pair or str(await _default_path(rt, target, suffix))
    if file != STDOUT:
        REPORT.write(Path(file), text)
        out.result({"file": file, "format": chosen}, Group(unbroken(file)))
    elif out.as_json:
        out.result({"text": text, "format": chosen})
    else:
        out.stdout.write(text)


def _format(named: str | None, file: str | None) -> Format:
    if not file or file == STDOUT:
        return _FORMATS[named or "html"]
    implied = _FORMATS.get(Path(file).suffix.lower().removeprefix("."))
    if named and implied not in (None, _FORMATS[named]):
        raise InvalidInputError(f"--format {named} does not go with the name {file}. Change one of them.")
    if chosen := implied or _FORMATS.get(named or ""):
        return chosen
    raise InvalidInputError(f"The name {file} says no format. End it in .html or .md, or give --format.")


async def _default_path(rt: AnyRoundtable, target: str, suffix: str) -> Path:
    for batch in await rt.batches():
        if batch.name == target:
            path = report_of_batch(target, batch.out, suffix)
            return path if os.path.isdir(path.parent) else Path(path.name)  # noqa: ASYNC240, PTH112
    if Path(target).suffix:
        return report_beside(target, suffix)
    return Path(f"run-{(await rt.get(target)).id[:SHORT_ID]}{suffix}")

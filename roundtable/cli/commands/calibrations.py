"""Making a calibration from a batch's labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Group

from roundtable.cli.files import CALIBRATION, STDOUT
from roundtable.cli.hints import Hint, Hints, option
from roundtable.cli.opening import opened
from roundtable.cli.options import DEFAULTS, Options, Out, OutFile, repeatable
from roundtable.cli.text import styled
from roundtable.cli.views.calibrations import calibration_view
from roundtable.domain.calibration import ACCURACY, RISK, Calibration, calibration_as_json
from roundtable.domain.errors import InvalidInputError, RoundtableError

_SHARE = Parameter(metavar="SHARE")


async def calibrate(
    batch: str,
    /,
    *,
    file: OutFile = None,
    expected_column: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    accuracy: Annotated[float, _SHARE] = ACCURACY,
    risk: Annotated[float, _SHARE] = RISK,
    recall: Annotated[list[str] | None, repeatable("LABEL=SHARE")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Learn from a batch's labels how to weigh the seats, and which rows need no review. No model is called.

    Args:
        batch: A batch's name, or its output file.
        file: Where to write the calibration, or - for stdout. By default BATCH.calibration.json.
        expected_column: The column with the right answers. Without it, the batch's reviews are the labels.
        accuracy: How often accepted rows must be right, by default 0.95.
        risk: The chance that the labels mislead and this does not hold, by default 0.1.
        recall: Also guarantee that this share of a label's rows is found or sent to review, as in include=0.95.
    """
    file = file or f"{Path(batch).stem}.calibration.json"
    if file != STDOUT:
        CALIBRATION.check(Path(file))
    recalls = dict(map(_recall, recall or ()))
    async with opened(options, out) as rt:
        try:
            made = await rt.calibrate(
                batch, expected_column=expected_column, accuracy=accuracy, risk=risk, recall=recalls or None
            )
        except RoundtableError as error:
            if error.code == "too_few_labels":
                out.next_step = options.hints.to("To label a random sample", "review", batch)
            raise
    if file == STDOUT:
        out.stdout.write(calibration_as_json(made))
        out.inform(*map(styled, made.findings))
        return
    CALIBRATION.write(Path(file), calibration_as_json(made))
    out.result(made, Group(calibration_view(made, file, out.stdout.width)))
    out.suggest("", *_next_steps(made, batch, file, options.hints, has_column=expected_column is not None))


def _recall(text: str) -> tuple[str, float]:
    label, _, share = text.rpartition("=")
    try:
        return label or text, float(share if label else "")
    except ValueError:
        raise InvalidInputError("--recall takes a label and a share, as in include=0.95.") from None


def _next_steps(made: Calibration, batch: str, file: str, hints: Hints, *, has_column: bool) -> Iterator[Hint]:
    if made.acceptance.threshold is None and not has_column:
        yield hints.to("To label more rows, and then calibrate again", "review", batch)
    run = ["batch", "ROWS", "--table", "TABLE", "--out", "RESULTS", *option("--calibration", file)]
    yield hints.to("To run the other rows, with the pilot's table", *run)
    if made.sparing:
        yield hints.to("To spare seats too", *run, "--stop-when-sure")

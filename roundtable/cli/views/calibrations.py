"""A calibration that has just been made: what it shows, and each seat's worth."""

from rich.console import Group, RenderableType
from rich.text import Text

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.layout import Facts, listing
from roundtable.domain.calibration import Calibration
from roundtable.report.wording import dollars, percent


def calibration_view(calibration: Calibration, file: str, width: int | None) -> RenderableType:
    headline, *others = calibration.findings
    colour = "yellow" if calibration.acceptance.threshold is None else "green"
    seats = [_cells(calibration, seat) for seat in calibration.measured.seats]
    return Group(
        styled(headline, style=f"bold {colour}"),
        *map(styled, others),
        "",
        listing(seats, width, {}, ("RIGHT", "WEIGHT", "POINTS ADDED", "COST A ROW")),
        "",
        Facts([("Saved as", file)]),
    )


def _cells(calibration: Calibration, seat: str) -> dict[str, Text]:
    value = calibration.measured.seats[seat]
    weights = [one.seats.get(seat, 0) + one.opening.get(seat, 0) for one in calibration.weights.values()]
    return {
        "SEAT": one_line(seat, "cyan"),
        "RIGHT": one_line(percent(value.accuracy, 1)),
        "WEIGHT": one_line(f"{sum(weights) / len(weights):.2f}"),
        "POINTS ADDED": one_line(f"{100 * value.adds:.1f}"),
        "COST A ROW": one_line("unknown" if value.cost_usd is None else dollars(value.cost_usd)),
    }

"""A calibration: what labels showed about a table. docs/calibration.md says how it is made and used."""

import json
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from roundtable.domain.errors import InvalidInputError, disk_code
from roundtable.domain.fields import Part, Text

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=-1000, le=1000)]

# Stands in place of a field's name where a table has one verdict.
VERDICT = ""

ACCURACY = 0.95
RISK = 0.1


class Weights(Part):
    """An answer's score is the sum of the weights that apply to it. Its chance is the softmax of the scores."""

    seats: dict[Text, Weight]
    # For a seat's blind vote in the first round, where there are later rounds.
    opening: dict[Text, Weight] = {}
    # For an answer that is right more or less often than its votes suggest.
    answers: dict[Text, Weight] = {}
    # The score of "no seat is right", and what each distinct answer adds to that.
    other: Weight
    other_per_answer: Weight


class Acceptance(Part):
    """Rows with at least the confidence `threshold` are accepted. None are if that is None."""

    threshold: Share | None
    # Of the labelled rows.
    share: Share
    # If none are accepted, about how many more labels it would take.
    labels_needed: int | None = None


class Rule(Part):
    """The confidences at which no more seats are asked."""

    # For a vote that the other seats could still change.
    sure_at: Share
    # For any vote, if the other seats could still save its row from a review.
    floor: Share


class Sparing(Part):
    """How `stop_when_sure` asks the seats, and what that did on the labelled rows."""

    order: list[Text]
    # By how many seats have been asked, from the fewest that can be enough; and then by field.
    stages: dict[int, dict[Text, Weights]] = Field(min_length=1)
    rule: Rule
    acceptance: Acceptance
    accuracy: Share
    calls_spared: Share
    unanimous: Share


class Panel(Part):
    """What a table must share with the one that was labelled."""

    vote: Text | list[Text]
    # Each seat's model.
    seats: dict[Text, Text]
    mode: Text
    max_rounds: int
    # A hash of the instructions, the tools and the routing. A change in these is only warned of.
    wording: Text
    # The pilot spared seats itself, so nothing is known of rows on which they all vote.
    spared_seats: bool = False


class SeatValue(Part):
    """What a seat gives for its price. `adds` is the accuracy that the panel would be expected to lose without it."""

    accuracy: Share
    adds: float
    cost_usd: float | None
    is_needed: bool


class CurvePoint(Part):
    """The surest `share` of the labelled rows, the least confidence among them, and how many of them were right."""

    share: Share
    confidence: Share
    accuracy: Share


class Measured(Part):
    """Figures from the labelled rows. The panel's are from fits that did not see the row that they score."""

    labels: int
    accuracy: Share
    plain_accuracy: Share
    # Where there are a few fixed answers: how many of the rows with each label got it as their verdict.
    recall: dict[Text, Share] = {}
    balanced_accuracy: Share | None = None
    seats: dict[Text, SeatValue]
    curve: list[CurvePoint]
    # How many rows the pilot had, and on what share of them all seats agreed.
    rows: int
    unanimous: Share


class Calibration(Part):
    """How to weigh a table's seats, how sure a verdict is, and which rows need no review. `print` it to read it."""

    format: Literal["roundtable.calibration"] = "roundtable.calibration"
    version: Literal[1] = 1
    # What was shown, in plain words.
    findings: list[Text]
    # What was asked for.
    accuracy: Share
    risk: Share
    recall: dict[Text, Share] = {}
    acceptance: Acceptance
    measured: Measured
    panel: Panel
    # By field.
    weights: dict[Text, Weights] = Field(min_length=1)
    # With several fields: the intercept and the slope from the log-odds that all are right by chance, to the row's.
    joint: tuple[Weight, Weight] = (0, 1)
    sparing: Sparing | None = None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Calibration":
        from roundtable.domain.table_file import read_config

        return calibration_from_json(read_config(Path(path).expanduser()), str(path))

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as JSON, for a table's key `calibration`."""
        try:
            Path(path).expanduser().write_text(calibration_as_json(self), encoding="utf-8")
        except OSError as error:
            raise InvalidInputError(f"Cannot write {path}: {error.strerror}.", code=disk_code(error)) from None

    def __str__(self) -> str:
        return "\n".join(self.findings)

    def __repr__(self) -> str:
        return f"<Calibration: {' '.join(self.findings[:1])}>"

    @model_validator(mode="after")
    def _whole_sparing(self) -> Self:
        if sparing := self.sparing:
            numbers = sorted(sparing.stages)
            has_stages = numbers[0] > 0 and numbers == list(range(len(sparing.order)))[-len(numbers) :]
            has_fields = all(stage.keys() == self.weights.keys() for stage in sparing.stages.values())
            if not (has_stages and has_fields and sorted(sparing.order) == sorted(self.panel.seats)):
                raise ValueError("its `sparing` does not fit its seats and fields")
        return self


def calibration_from_json(text: str, name: str) -> Calibration:
    try:
        return Calibration.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
    if problem["loc"] == ("version",):
        raise InvalidInputError(f"{name} is a calibration from a later release. Upgrade Roundtable.")
    cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
    raise InvalidInputError(f"{name} is not a calibration, as `roundtable calibrate` writes one ({cause}).")


def calibration_as_json(calibration: Calibration) -> str:
    return json.dumps(calibration.model_dump(mode="json"), ensure_ascii=False, indent=1) + "\n"

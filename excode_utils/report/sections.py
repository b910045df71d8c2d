"""The content that callers add to a report: findings for the summary, and sections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from excode_utils.errors import InputError

type Part = Literal["errors", "words", "sentences", "faithfulness", "paper"]
type Status = Literal["good", "warning", "neutral"]

PART_TITLES = {
    "errors": "Errors",
    "words": "Words and pairs",
    "sentences": "Sentences",
    "faithfulness": "Faithfulness",
    "paper": "The paper",
}
STATUS_LABELS = {"good": "Good", "warning": "Warning", "neutral": "Note"}


def _check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"`{name}` must be one of {list(choices)}, not {value!r}.")


@dataclass(frozen=True)
class Finding:
    """A card of the summary on the report's first screen, or an item of a section's list.

    Attributes:
        title: A short heading.
        text: The finding, as a plain sentence.
        status: Whether the finding is good, a warning or neutral.
        part: The part of the report that the card links to.
        badge: The text of the badge; by default the status's name.
    """

    title: str
    text: str
    status: Status = "neutral"
    part: Part | None = None
    badge: str = ""

    def __post_init__(self) -> None:
        _check_choice("status", self.status, list(STATUS_LABELS))
        _check_choice("part", self.part, [*PART_TITLES, None])


@dataclass(frozen=True)
class Section:
    """One result in the report.

    Attributes:
        title: The heading.
        text: Plain text, with empty lines between paragraphs.
        figure: The path of a PNG file.
        table: Shown collapsed, with a CSV download.
        part: The part that contains the section; without one it goes under "More results".
        result: One sentence that states the result, shown first.
        terms: Definitions of the terms that the section uses.
        findings: Items to list under the result, each with its badge.
    """

    title: str
    text: str = ""
    figure: str | Path | None = None
    table: pd.DataFrame | None = None
    part: Part | None = None
    result: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)
    findings: Sequence[Finding] = ()

    def __post_init__(self) -> None:
        _check_choice("part", self.part, [*PART_TITLES, None])

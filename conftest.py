"""How nbval compares the notebooks' outputs.

Words and integers must be equal. A decimal number may differ by one unit in its last digit, because
processors round float32 arithmetic differently. Training amplifies those differences, so a cell
tagged `trained` has wider tolerances. No tolerance accepts a changed word or a flipped sign.
"""

import os
import re
from decimal import Decimal

from nbval.plugin import IPyNbCell

TRAINED_ABSOLUTE_TOLERANCE = TRAINED_RELATIVE_TOLERANCE = Decimal("0.02")
TRAINED_COUNT_TOLERANCE = 2
NUMBER_PATTERN = re.compile(r"(?<![\w.])[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?(?!\w)")

os.environ["EXCODE_DEVICE"] = "cpu"
os.environ["TQDM_DISABLE"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"  # A first download would display widgets.


def is_number_close(actual, expected, is_trained):
    """Return whether two printed numbers, given as `Decimal`, agree."""
    exponent = expected.as_tuple().exponent
    if exponent == 0:
        tolerance = TRAINED_COUNT_TOLERANCE if is_trained else 0
    elif is_trained:
        tolerance = TRAINED_ABSOLUTE_TOLERANCE + TRAINED_RELATIVE_TOLERANCE * abs(expected)
    else:
        tolerance = Decimal(1).scaleb(exponent)
    return actual * expected >= 0 and abs(actual - expected) <= tolerance


def is_output_close(actual, expected, is_trained):
    """Return whether two outputs have equal words, and numbers that agree."""
    words = [NUMBER_PATTERN.sub(" # ", text).split() for text in (actual, expected)]
    numbers = [map(Decimal, NUMBER_PATTERN.findall(text)) for text in (actual, expected)]
    return words[0] == words[1] and all(
        is_number_close(*pair, is_trained) for pair in zip(*numbers, strict=True)
    )


def _extract_text(outputs):
    return "\n".join(
        output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs
    )


def _compare_outputs(cell, actual, expected, compare_exactly=IPyNbCell.compare_outputs):
    is_trained = "trained" in cell.cell.metadata.get("tags", [])
    if is_output_close(_extract_text(actual), _extract_text(expected), is_trained):
        return True
    return compare_exactly(cell, actual, expected)  # It also formats the failure's report.


IPyNbCell.compare_outputs = _compare_outputs

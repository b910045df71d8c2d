"""Word weights as lines for a terminal or a pipe."""

import os
import sys

import pandas as pd

from excode_utils.formatting import (
    check_weights,
    escape_control_codes,
    format_method_name,
    format_signed,
    is_insignificant,
    is_truncated,
    select_strongest_pairs,
)

# Backgrounds from the 256-colour palette, by increasing magnitude: oranges and blues.
POSITIVE_COLOURS = (230, 223, 215, 208)
NEGATIVE_COLOURS = (195, 153, 117, 75)
GREY_TEXT = "38;5;244"
PAIRS_HEADING = "pairs"


def format_weights(weights: pd.DataFrame, interactions: pd.DataFrame | None = None) -> str:
    """Format a line per sentence, class and method: coloured on a TTY, else as `word(+0.12)`.

    Args:
        weights: A result of `explain`.
        interactions: A result of `explain_interactions` for the same texts. The strongest pairs
            are listed under each sentence.
    """
    check_weights(weights)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"
    blocks: dict[str, list[tuple[str, str]]] = {}
    for _, rows in weights.groupby(["id", "label"], sort=False):
        max_weight = rows["weight"].abs().max()
        blocks[_format_heading(rows)] = [
            (format_method_name(method), _format_words(words, max_weight, colour))
            for method, words in rows.sort_values("position", kind="stable").groupby("method")
        ]
    if interactions is not None and len(interactions):
        for _, pairs in select_strongest_pairs(interactions).groupby(["id", "label"]):
            lines = blocks.setdefault(_format_heading(pairs), [])
            for index, line in enumerate(_format_pairs(pairs, colour)):
                lines.append(("" if index else PAIRS_HEADING, line))

    width = max((len(name) for lines in blocks.values() for name, _ in lines), default=0)
    paragraphs = [
        "\n".join([heading, *(f"  {escape_control_codes(n):{width}}  {line}" for n, line in lines)])
        for heading, lines in blocks.items()
    ]
    if colour and blocks:
        towards, away = _set_background("towards", 1, 3), _set_background("away from", -1, 3)
        grey = _apply_sgr("grey", GREY_TEXT)
        paragraphs.append(f"{towards} or {away} the class; {grey}: within two standard errors of 0")
    return "\n\n".join(paragraphs)


def _format_heading(rows: pd.DataFrame) -> str:
    text_id, label, predicted = (rows[name].iloc[0] for name in ("id", "label", "predicted"))
    suffix = "" if str(label) == str(predicted) else f"; weights for: {label}"
    return escape_control_codes(f"[{text_id}] predicted: {predicted}{suffix}")


def _format_words(rows: pd.DataFrame, max_weight: float, colour: bool) -> str:
    cells = []
    flags = is_truncated(rows), is_insignificant(rows)
    words = map(escape_control_codes, rows["word"])
    for word, weight, truncated, insignificant in zip(words, rows["weight"], *flags, strict=True):
        if truncated:
            cells.append(_apply_sgr(f"{word}(not read)", GREY_TEXT if colour else ""))
        elif not colour:
            cells.append(f"{word}({format_signed(weight)})")
        elif insignificant:
            cells.append(_apply_sgr(word, GREY_TEXT))
        else:
            level = round(len(POSITIVE_COLOURS) * abs(weight) / (max_weight or 1))
            number = f"({format_signed(weight)})" if level > 2 else ""
            cells.append(_set_background(word, weight, level) + number)
    return " ".join(cells)


def _format_pairs(pairs: pd.DataFrame, colour: bool) -> list[str]:
    lines = []
    for pair, insignificant in zip(pairs.itertuples(), is_insignificant(pairs), strict=True):
        words = escape_control_codes(f"{pair.word_1} × {pair.word_2}")
        number = f"({format_signed(pair.weight)})"
        if insignificant:
            line = f"{words} {number} within two standard errors of 0"
            lines.append(_apply_sgr(line, GREY_TEXT if colour else ""))
        else:
            lines.append(f"{_set_background(words, pair.weight, 2 if colour else 0)} {number}")
    return lines


def _set_background(text: str, weight: float, level: int) -> str:
    """Colour `text` by the sign of `weight`; `level` ranges from 0 (no colour) to 4."""
    palette = POSITIVE_COLOURS if weight > 0 else NEGATIVE_COLOURS
    return _apply_sgr(text, f"38;5;16;48;5;{palette[level - 1]}" if level else "")


def _apply_sgr(text: str, parameters: str) -> str:
    """Wrap `text` in an ANSI Select Graphic Rendition sequence, unless `parameters` is empty."""
    return f"\x1b[{parameters}m{text}\x1b[0m" if parameters else text

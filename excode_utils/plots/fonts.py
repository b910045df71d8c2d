"""Font fallback for any script, with Unicode names for graphemes that have no glyph."""

import unicodedata
from functools import cache
from itertools import groupby

import regex
from matplotlib import font_manager, ft2font

from excode_utils.formatting import escape_control_codes

MAIN_FONT = "DejaVu Sans"  # Bundled with matplotlib, so Latin text is reproducible.
# Fonts with placeholder glyphs, unsupported colour layers or non-Unicode character maps.
_UNUSABLE_FONT = regex.compile(r"(?i)last ?resort|color|^cm|^STIX(?!General)|^\.")
_EMOJI = regex.compile(r"[\p{Emoji_Presentation}\p{Extended_Pictographic}\u20e3]")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_REDUNDANT_NAME_PARTS = regex.compile(r"\b(letter|vowel sign|sign|combining enclosing) ")


@cache
def _list_font_families() -> list[str]:
    """Return the installed families with a regular face: MAIN_FONT, then sans-serif ones."""
    names = {
        font.name
        for font in font_manager.fontManager.ttflist
        if (font.weight, font.style) == (400, "normal") and not _UNUSABLE_FONT.search(font.name)
    }
    return sorted(names, key=lambda name: (name != MAIN_FONT, "Sans" not in name, name))


@cache
def _load_code_points(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(
            font_manager.FontProperties(family=[family]), rebuild_if_missing=False
        )
        return frozenset(ft2font.FT2Font(path.path, face_index=path.face_index).get_charmap())
    except OSError, RuntimeError, ValueError:  # Removed since matplotlib listed it.
        return frozenset()


@cache
def _find_font_family(grapheme: str) -> str | None:
    """Return the first family that covers all of `grapheme`, which is shaped as a unit."""
    codes = set(map(ord, grapheme))
    if len(grapheme) > 1 and _EMOJI.search(grapheme):
        return None  # Only colour fonts have ligatures for emoji sequences.
    families = _list_font_families()
    # Many fonts cover part of a related script without its shaping tables.
    script = unicodedata.name(grapheme[0], "?").split()[0].title()
    candidates = [*families[:1], *(family for family in families if script in family), *families]
    return next((family for family in candidates if codes <= _load_code_points(family)), None)


def find_font_families(text: str) -> list[str]:
    """Return the font families that cover `text`, a result of `render_text`."""
    required = map(_find_font_family, regex.findall(r"\X", text.replace("\n", "")))
    return list(dict.fromkeys([MAIN_FONT, *filter(None, required)]))


def render_text(text: object, max_length: int | None = None) -> str:
    """Replace graphemes without a glyph by names, as in `[fire ×3]`; cut to `max_length`."""
    graphemes = [
        grapheme if _find_font_family(grapheme) else _INVISIBLE.sub("", grapheme) or grapheme
        for grapheme in regex.findall(r"\X", escape_control_codes(text))
    ]
    rendered = "".join(
        "".join(run) if drawable else _format_unicode_names(list(run))
        for drawable, run in groupby(graphemes, lambda grapheme: bool(_find_font_family(grapheme)))
    )
    graphemes = regex.findall(r"\X", rendered)
    if max_length and len(graphemes) > max_length:
        return "".join(graphemes[: max_length - 1]) + "…"
    return rendered


def _format_unicode_names(graphemes: list[str]) -> str:
    names = []
    for grapheme, run in groupby(graphemes):
        name = " ".join(unicodedata.name(c, f"U+{ord(c):X}") for c in grapheme).lower()
        if regex.fullmatch(r"\p{Regional_Indicator}{2}", grapheme):
            name = "flag " + "".join(unicodedata.name(letter)[-1] for letter in grapheme)
        name = name.replace("emoji modifier fitzpatrick type-", "tone ")
        count = len(list(run))
        names.append(_REDUNDANT_NAME_PARTS.sub("", name) + (f" ×{count}" if count > 1 else ""))
    listed = ", ".join(names)
    if graphemes[0][0].isalpha():  # Name the script once, not before each letter.
        script = listed.split()[0]
        listed = f"{script}: {listed.replace(f'{script} ', '')}"
    return f"[{listed}]"

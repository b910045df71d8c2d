"""Canonical forms of labels and texts."""

import re
import unicodedata

import ftfy

# "none" is not a missing value: it is a class in corpora of abuse and emotion.
_MISSING_VALUE = re.compile(r"#?n/?a|<na>|nan|null|[-?]|#(div/0!|value!|ref!|name\?|num!|null!)")
_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d{0,20})?(e[+-]?\d\d?)?")


def normalize_label(label: object) -> str:
    """Return the canonical label: 'Positive ' is 'positive', '1.0' is '1', 'n/a' is ''."""
    name = unicodedata.normalize("NFKC", str(label)).casefold().replace("−", "-")
    name = " ".join(name.split()).strip("\"' \u200b\ufeff").rstrip(".")
    if _NUMBER.fullmatch(name):
        return f"{float(name.replace(',', '.')) + 0:.15g}"  # adding 0 turns -0 into 0
    return "" if _MISSING_VALUE.fullmatch(name) else name


def clean_text(text: str) -> str:
    """Strip outer whitespace and repair mojibake (UTF-8 that was decoded as cp1252)."""
    return (text if text.isascii() else ftfy.fix_encoding(text)).strip()


def is_number(value: str) -> bool:
    """Return whether `value` has only digits, separators and a sign."""
    return bool(re.fullmatch(r"[+−-]?[\d.,]+", value.strip()))


def is_identifier(value: str) -> bool:
    """Return whether `value` is a number, an id, a link or a timestamp."""
    return bool(re.fullmatch(r"[^\s\d]*\d\S*|https?://\S+|\d([\d\s:/+.-]|[AP]M|UTC|GMT)*+", value))

"""Split a text into the units that receive a weight: words or sentences."""

import regex

from excode_utils.tokenization import Sentence

# Abbreviations that rarely end a sentence, and those that only precede a number.
_ABBREVIATIONS = (
    "mr|mrs|ms|dr|prof|sr|jr|st|smt|shri|pt|lt|col|capt|gen|hon|mt|vs|approx|govt|dept|pvt|cf"
    "|डॉ|डा|प्रो|श्री|पं|रु"
)
_NUMBER_PREFIXES = "no|nos|rs|fig|vol|pp|ch|sec|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
# These may end a sentence, but not before a lower-case word or a number.
_FINAL_ABBREVIATIONS = "etc|ltd|inc|co|corp|[ap]\\.m"
_CLOSERS = r"[\p{Pe}\p{Pf}\"']*"
_EMOJI = r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\ufe0f\u200d]"
_BOUNDARY = regex.compile(
    rf"""
    # Matches that end in (*SKIP)(*FAIL) are consumed without being a boundary.
    (?i:https?://|www\.)\S*[\w/=] (*SKIP)(*FAIL)
    | \b(?i:{_FINAL_ABBREVIATIONS})\.(?=\h*[\p{{Ll}}\d,]) (*SKIP)(*FAIL)
    | \b(?i:{_FINAL_ABBREVIATIONS})\.(?=\s)
    | \b(?: (?i:{_ABBREVIATIONS})\.(?!\.) | (?i:{_NUMBER_PREFIXES})\.(?=\h*\d)
          | (?:\p{{L}}\p{{M}}*\.){{2,}} | (?i:ph\.d\.) | (?<![\w'’])[A-HJ-Z]\.(?=\h+\p{{Lu}})
      ) (*SKIP)(*FAIL)
    | ^\h*\d{{1,2}}\.(?=\h) (*SKIP)(*FAIL)  # the number of a list item
    | (?: [.…]*[?!।॥。！？｡؟۔‼⁇⁈⁉][.…?!।॥。！？｡؟۔]*{_CLOSERS}
        | [.…．]+{_CLOSERS}(?=\s|$|{_EMOJI})
      ) (?:\h*{_EMOJI})*
    | [\n\r\u2028\u2029]
    """,
    regex.VERBOSE | regex.MULTILINE,
)
_TRIMMED = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)


def find_sentence_spans(text: str) -> list[tuple[int, int]]:
    """Return the (start, end) offsets of the sentences. They cover all but white space.

    A sentence ends at a line break, at `?`, `!`, a danda or a CJK, Arabic or Urdu stop, and at a
    full stop before white space that ends no abbreviation. It includes the closing quotes,
    brackets and emoji that follow.
    """
    ends = [match.end() for match in _BOUNDARY.finditer(text)]
    matches = map(
        _TRIMMED.search, [text] * (len(ends) + 1), [0, *ends], [*ends, len(text)], strict=True
    )
    return [match.span() for match in matches if match]


def split_units(text: str, unit: str) -> Sentence:
    """Return `text` with its words, or for `unit="sentence"` its sentences, as the features."""
    return Sentence(text, find_sentence_spans(text) if unit == "sentence" else None)

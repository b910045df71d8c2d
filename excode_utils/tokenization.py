"""Split a text into words, and rebuild the text from any subset of them."""

from collections.abc import Iterable, Mapping
from itertools import compress

import numpy as np
import regex
from numpy.typing import ArrayLike

from excode_utils.errors import InputError

_EMOJI = r"\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}"
LINK = rf"(?i:https?://|www\.)[^\s{_EMOJI}]+"
_EMOTICON = (
    r"(?:>?[:;=]['’]?[-^]?(?:\)+|\(+|D+|[pP]+|[\]\[/\\|*3$dOo])"
    r"|</?3+|\^[_.-]*+\^|-_+-|>[_.]<|[oO]_+[oO]|T[_-]T|[xX]D+|[B8]-\))"
)
# The start of a grapheme that is punctuation, a symbol, an emoji or a keycap.
_SYMBOL = rf"(?:[\p{{P}}\p{{S}}{_EMOJI}]|.\ufe0f?\u20e3)"
# Scripts that are written without spaces. Line_Break=SA is Thai, Lao, Khmer, Burmese and the like.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]"
_LETTERS = rf"(?:(?!{_SYMBOL}|{_UNSPACED}|(?i:https?://))\X)++"
_TAG = r"[#@](?!\ufe0f|\u20e3)\w+"
_ADDRESS = rf"""(?:
    {LINK}(?<=[\w/=])
  | (?a: (?:\w[\w.+-]{{0,63}}@)? (?:\w[\w-]{{0,62}}\.){{1,4}}  # An email address or a bare domain.
        (?: (?:com|org|net|edu|gov|in|io|co|ly|be|gl|me)/[\w/?=&%.\#-]*(?<=[\w/=])
          | (?:com|org|net|edu|gov|in|io)\b ) )
)"""
# The first alternative that matches is the next word of a run of non-space characters.
_WORD = regex.compile(
    rf"""
    {_ADDRESS}
  | {_TAG} (?: ['’‐‑-]\w+ )*
    # An emoticon. After a word, ":P" and "<3" are emoticons, but ":3" and "=3" are not.
  | (?: (?<![\p{{L}}\p{{N}}\p{{M}}]){_EMOTICON} | [:;]['’]?-?(?:D+|[pP]+) | :-[doO] | </?3+ )
    (?![\p{{L}}\p{{N}}\p{{M}}])
  | {_EMOTICON}(?<![\p{{L}}\p{{N}}])
    # A symbol, with its repetitions.
  | (?={_SYMBOL}) (?P<symbol>\X)
    (?: (?!{_TAG}) (?P=symbol) (?![\p{{M}}\p{{Emoji_Modifier}}\u200d]) )*
    # Scripts without spaces: a run of katakana, or one grapheme with its spacing vowels.
  | \p{{Katakana}} [\p{{Katakana}}\p{{M}}ーｰﾞﾟ]*
  | (?={_UNSPACED}) \p{{Logical_Order_Exception}}? \X [ะาๅๆະາー]*
    # An abbreviation such as "U.S.A".
  | (?:[A-Za-z]\.)+[A-Za-z] (?![\w'’-])
    # Letters and digits, joined by an apostrophe, a hyphen, asterisks or a number's separators.
  | {_LETTERS} (?: (?: ['’‐‑-] | [_*]+ | (?<=\d)[.,:/](?=\d) ) {_LETTERS} )*
  | \X
    """,
    regex.VERBOSE,
)
_SURROGATE = regex.compile(r"\p{Surrogate}")
_CHUNK = regex.compile(r"\S+")
_SPACED_WORD = regex.compile(rf"[#@]?{_LETTERS}")
_LETTER = regex.compile(r"\p{L}")
_NO_LANGUAGE = regex.compile(
    rf"@.* | {_ADDRESS} | {_EMOTICON} | \d[\d.,:/-]*(?i:st|nd|rd|th)?", regex.VERBOSE
)


def validate_texts(texts: str | Iterable[str]) -> list[str]:
    """Return one text or several as a list, or raise InputError if one is not a valid string."""
    if isinstance(texts, str):
        texts = [texts]
    # Iterating over a mapping or a table would yield its keys.
    if isinstance(texts, Mapping) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise InputError(
            f"`texts` must be a string or a sequence of strings, not {type(texts).__name__}."
            " For a table or a mapping, pass the texts themselves, such as texts['text']."
        )
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(
                f"texts[{index}] is {text!r}, not a string. Convert it, or replace a missing text"
                ' with "".'
            )
        if _SURROGATE.search(text):
            raise InputError(
                f"texts[{index}] contains an unpaired UTF-16 surrogate;"
                " repair it with ftfy.fix_text()."
            )
    return texts


def find_word_spans(text: str) -> list[tuple[int, int]]:
    """Return each word's start and end offset. The spans cover all but the white space."""
    spans = []
    for chunk in _CHUNK.finditer(text):
        if chunk[0].isascii() and chunk[0].isalpha():
            spans.append(chunk.span())
        else:
            offset = chunk.start()
            spans += [(offset + m.start(), offset + m.end()) for m in _WORD.finditer(chunk[0])]
    return spans


def split_words(text: str) -> list[str]:
    """Return the words of `text` in order, as docs/definitions.md defines them."""
    return [text[start:end] for start, end in find_word_spans(text)]


def has_language(word: str) -> bool:
    """Return False for punctuation, numbers, emoji, emoticons, handles and links."""
    return bool(_LETTER.search(word)) and not _NO_LANGUAGE.fullmatch(word)


class Sentence:
    """A text as a sequence of words that can be kept or deleted.

    Args:
        text: The whole text.
        spans: The (start, end) offsets of its features. The default is its words.
    """

    def __init__(self, text: str, spans: list[tuple[int, int]] | None = None) -> None:
        self.text = text
        self.spans = find_word_spans(text) if spans is None else spans
        self.words = [text[start:end] for start, end in self.spans]
        offsets = [0, *(offset for span in self.spans for offset in span), len(text)]
        # _gaps[i] is the white space before word i; the last entry ends the text.
        self._gaps = [text[a:b] for a, b in zip(offsets[::2], offsets[1::2], strict=True)]
        # _separators[i] precedes word i if its neighbour is deleted and leaves no white space.
        self._separators = []
        follows_word = False
        for gap, word in zip(self._gaps, self.words, strict=False):
            is_word = bool(_SPACED_WORD.match(word))
            follows_word &= not gap
            self._separators.append(" " if is_word and follows_word else "")
            follows_word |= is_word

    def __len__(self) -> int:
        return len(self.words)

    def __repr__(self) -> str:
        return f"Sentence({self.text!r})"

    def keep(self, mask: Iterable[object]) -> str:
        """Return the text with only the words whose entry in `mask` is true.

        The first non-empty gap between two kept words remains. Words that only deleted
        punctuation separated get a space, so two words never merge into one.
        """
        parts: list[str] = []
        previous = -1
        for index in compress(range(len(self.words)), mask):
            if index == previous + 1:
                parts.append(self._gaps[index])
            elif parts:
                gaps = self._gaps[previous + 1 : index + 1]
                parts.append(next(filter(None, gaps), self._separators[index]))
            parts.append(self.words[index])
            previous = index
        if previous == len(self.words) - 1:
            parts.append(self._gaps[-1])
        return "".join(parts)

    def delete(self, positions: Iterable[int]) -> str:
        """Return the text without the words at `positions`."""
        deleted = set(positions)
        return self.keep(index not in deleted for index in range(len(self.words)))

    def sum_by_word(self, starts: ArrayLike, values: ArrayLike) -> np.ndarray:
        """Aggregate token values to words.

        Args:
            starts: (tokens,) offsets. A token belongs to the word that it starts in or before.
            values: (tokens,) values, or one value for all tokens.

        Returns:
            (words,) sums.
        """
        ends = [end for _, end in self.spans]
        word_indices = np.searchsorted(ends, starts, side="right").clip(max=len(self) - 1)
        totals = np.zeros(len(self))
        np.add.at(totals, word_indices, values)
        return totals

"""Robustness of predictions to spelling variants of romanised words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from excode_utils.errors import InputError
from excode_utils.evaluation.bootstrap import PROPORTION, compute_mean_intervals
from excode_utils.evaluation.deletion import EFFECTS, compute_effects
from excode_utils.evaluation.maelosd import casefold_words
from excode_utils.evaluation.word_lists import CHAT_SPELLINGS
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer
from excode_utils.languages.romanization import HINDI_LETTERS, romanize_frequencies
from excode_utils.tokenization import Sentence, split_words

MAX_VARIANT_COUNT = 5
DICTIONARY_SIZE = 15_000
NOMINAL_FREQUENCY = 5e-5  # The romaniser then omits spellings with a share below 2%.
MIN_READING_SHARE = 0.7  # A spelling is ambiguous if no Hindi word accounts for this share of it.
MIN_UNATTESTED_SHARE = 0.05  # Rarer spellings of a word are used only if the corpus has them.
COMMON_ENGLISH_ZIPF = 4.5
MIN_PHONETIC_KEY_LENGTH = 5  # Shorter words that sound alike are often different words.
PHONETIC_RULES = [
    ("ee", "i"),
    ("oo", "u"),
    ("ph", "f"),
    ("w", "v"),
    ("z", "j"),
    ("q", "k"),
    ("(?<=[td])h", ""),
    (r"(.)\1+", r"\1"),
]

type CustomVariants = Mapping[str, Sequence[str] | str]


class HindiDictionary(NamedTuple):
    """Romanised spellings of frequent Hindi words.

    Attributes:
        readings: The Devanagari word that each spelling stands for; None if it is ambiguous.
        spellings: Each Devanagari word's spellings, with the share of its uses that each has.
    """

    readings: dict[str, str | None]
    spellings: dict[str, dict[str, float]]


@cache
def load_hindi_dictionary() -> HindiDictionary:
    """Romanise the most frequent words of wordfreq's Hindi list."""
    from wordfreq import get_frequency_dict

    alphabet = {entry[0] for entry in HINDI_LETTERS.split()}
    spellings: dict[str, dict[str, float]] = {}
    frequencies: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for word, frequency in islice(get_frequency_dict("hi", "small").items(), DICTIONARY_SIZE):
        if alphabet.issuperset(word):
            romanized = romanize_frequencies({word: NOMINAL_FREQUENCY}, "hi")
            shares = {spelling: value / NOMINAL_FREQUENCY for spelling, value in romanized.items()}
            entry = word.replace("\N{DEVANAGARI SIGN NUKTA}", "")  # Writers often omit it.
            spellings.setdefault(entry, shares)
            for spelling, share in shares.items():
                frequencies[spelling][entry] += share * frequency
    readings = {}
    for spelling, by_word in frequencies.items():
        word = max(by_word, key=by_word.__getitem__)
        readings[spelling] = (
            word if by_word[word] >= MIN_READING_SHARE * sum(by_word.values()) else None
        )
    return HindiDictionary(readings, spellings)


def compute_phonetic_key(word: str) -> str:
    """Normalise a lower-case word's repeated letters and interchangeable spellings of a sound."""
    for pattern, replacement in PHONETIC_RULES:
        word = re.sub(pattern, replacement, word)
    return word


def find_variants(
    words: Iterable[str],
    corpus_texts: Iterable[str] = (),
    custom_variants: CustomVariants | None = None,
) -> dict[str, list[str]]:
    """Find other spellings of each word, and never a spelling of a different dictionary word.

    Args:
        words: Romanised words.
        corpus_texts: Texts to mine; their spellings are preferred, by frequency.
        custom_variants: The user's variants of each word. They come first, and all are kept.

    Returns:
        For each case-folded word, its custom variants and up to MAX_VARIANT_COUNT others.
    """
    from wordfreq import zipf_frequency

    custom = _normalize_custom_variants(custom_variants)
    counts = Counter(word.casefold() for text in corpus_texts for word in split_words(text))
    attested_by_key = defaultdict(list)
    for spelling in counts:
        if spelling.isascii() and spelling.isalpha():
            attested_by_key[compute_phonetic_key(spelling)].append(spelling)

    variants = {}
    for word in dict.fromkeys(map(str.casefold, words)):
        readings, spellings = load_hindi_dictionary()
        reading = readings.get(word)
        shares = {
            spelling: share
            for spelling, share in spellings.get(reading or "", {}).items()
            if readings.get(spelling) == reading
            and (counts[spelling] or share >= MIN_UNATTESTED_SHARE)
        }
        if len(key := compute_phonetic_key(word)) >= MIN_PHONETIC_KEY_LENGTH:
            for spelling in attested_by_key[key]:
                if word not in readings or spelling not in readings:
                    shares.setdefault(spelling, 0)
        ranked = sorted(shares, key=lambda spelling: (-counts[spelling], -shares[spelling]))
        ranked = [
            spelling for spelling in ranked if zipf_frequency(spelling, "en") < COMMON_ENGLISH_ZIPF
        ]
        mined = [
            spelling
            for spelling in dict.fromkeys(CHAT_SPELLINGS.get(word, []) + ranked)
            if spelling != word
        ]
        variants[word] = list(dict.fromkeys(custom.get(word, []) + mined[:MAX_VARIANT_COUNT]))
    return variants


def parse_custom_variants(source: str) -> dict[str, list[str]]:
    """Parse `word=variant` pairs, separated by commas or line breaks, or a UTF-8 file of them.

    Raises:
        InputError: The file cannot be read, or an item is not such a pair.
    """
    if source.strip() and "=" not in source:
        try:
            source = Path(source).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise InputError(
                f'`spelling_variants` must be pairs such as "kharab=khrab,nahi=nai", or a UTF-8'
                f" file of them: {error}"
            ) from error
    variants: dict[str, list[str]] = {}
    for item in filter(None, map(str.strip, re.split(r"[,\n]", source))):
        word, *spellings = map(str.strip, item.split("="))
        if len(spellings) != 1 or not spellings[0] or len(split_words(word)) != 1:
            raise InputError(f"`spelling_variants` has {item!r}; expected word=variant.")
        variants.setdefault(word, []).extend(spellings)
    return variants


def _normalize_custom_variants(custom_variants: CustomVariants | None) -> dict[str, list[str]]:
    normalized: dict[str, list[str]] = {}
    for word, variants in (custom_variants or {}).items():
        entries = [word, *(variants if isinstance(variants, list | tuple | set) else [variants])]
        if not all(isinstance(entry, str) and entry.strip() for entry in entries):
            raise InputError(f"custom_variants[{word!r}] must map a word to non-empty strings.")
        key, *spellings = (str(entry).strip().casefold() for entry in entries)
        normalized.setdefault(key, []).extend(spelling for spelling in spellings if spelling != key)
    return normalized


def _match_case(variants: list[str], word: str) -> list[str]:
    convert = str.capitalize if word.istitle() else str.upper if word.isupper() else str
    return [convert(variant) for variant in variants]


def generate_variants(word: str) -> list[str]:
    """Return the dictionary's other spellings of a romanised Hindi `word`, in the same case."""
    return _match_case(find_variants([word])[word.casefold()], word)


def evaluate_variants(
    scorer: Scorer,
    words: pd.DataFrame,
    cache: ResultCache | None = None,
    *,
    corpus_texts: Iterable[str] | None = None,
    custom_variants: CustomVariants | None = None,
) -> pd.DataFrame:
    """Respell one word at a time: each code-mixed word, and each key of `custom_variants`.

    Args:
        words: `id, position, word, text, language`, with a row for every word of `text`.
        corpus_texts: Texts to mine for variants; by default those of `words`.

    Returns:
        `id, position, word, variant` and the EFFECTS.
    """
    is_custom = casefold_words(words).isin(_normalize_custom_variants(custom_variants))
    trials = words.assign(offset=words.groupby("id").cumcount())[
        (words["language"] == "mixed") | is_custom
    ]
    if corpus_texts is None:
        corpus_texts = words.drop_duplicates("id")["text"]
    variants = find_variants(trials["word"], corpus_texts, custom_variants)
    trials["variant"] = [_match_case(variants[word.casefold()], word) for word in trials["word"]]
    trials = trials.explode("variant").dropna(subset="variant").reset_index(drop=True)
    text_groups = []
    for (_, text), rows in trials.groupby(["id", "text"], sort=False):
        spans = Sentence(text).spans
        changes = zip(rows["offset"], rows["variant"], strict=True)
        text_groups.append(
            [text, *(text[: spans[i][0]] + variant + text[spans[i][1] :] for i, variant in changes)]
        )
    logits = (cache or ResultCache()).score_groups(scorer, text_groups, "Respelling")
    effects = [compute_effects(group[0], group[1:]) for group in logits]
    trials[EFFECTS] = np.concatenate([np.empty((0, len(EFFECTS))), *effects])
    return trials[["id", "position", "word", "variant", *EFFECTS]]


def compute_survival_rates(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the share of predictions unchanged by one random respelling, and by every one."""
    flips = trials.groupby("id")["flipped"]
    table = pd.DataFrame({"one respelling": 1 - flips.mean(), "every respelling": 1 - flips.max()})
    rows = table.melt(var_name="survives", value_name="share", ignore_index=False).reset_index()
    return compute_mean_intervals(rows, "share", ["survives"], bounds=PROPORTION)


def rank_flipping_variants(trials: pd.DataFrame, top: int = 10) -> pd.DataFrame:
    """Return the `top` variants by number of flipped predictions, then by change in log-odds."""
    pairs = trials.assign(word=casefold_words(trials), variant=trials["variant"].map(str.casefold))
    table = pairs.groupby(["word", "variant"]).agg(
        tried=("flipped", "size"), flips=("flipped", "sum"), change=("change", "mean")
    )
    table = table.astype({"flips": int}).sort_values(["flips", "change"], ascending=False)
    return table.head(top).reset_index()

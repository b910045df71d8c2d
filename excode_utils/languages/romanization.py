"""Estimate the frequencies of the Latin spellings of Hindi and Tamil words.

A word is transcribed into phonemes, with a capital or phonetic letter for each phoneme that has
several spellings. Its frequency is then distributed over those spellings.
"""

from collections import defaultdict

import regex

type SpellingVariants = dict[str, dict[str, float]]

# Rarer variants are scored by the character model, which reduces start-up time.
MIN_VARIANT_FREQUENCY = 1e-6

HINDI_LETTERS = """
    कk खkh गg घgh ङn चch छC जJ झjh ञn टt ठth डd ढdh णn तt थth दd धdh नn पp फF बb भbh मm
    यy रr लl वV शS षS सs हh अa आA इi ईI उu ऊU ऋri एe ऐE ओo औO
    ाA िi ीI ुu ूU ृri ेe ैE ोo ौO ंŊ ँN ःh ़ ्
"""
_VOWEL, _CONSONANT = "[əaAiIuUeEoO]", r"[^\WəaAiIuUeEoO]"
HINDI_RULES = [
    ("Jn", "gy"),
    ("chC", "Ç"),
    # The inherent vowel is deleted at the end, and mostly (Ø) between single consonants: karna,
    # not karana. Of two candidates the later is deleted, so (?r) matches from the right.
    (r"(?<=\w\w)ə$", ""),
    (rf"(?r)(?<={_VOWEL}[ŊN]?{_CONSONANT}h?)ə({_CONSONANT}h?{_VOWEL})", r"Ø\1"),
    (r"eŊ$", "Ē"),
    (r"[ŊN]$", "M"),
    ("Ŋ", "n"),
    (r"n(?=[bp])", "m"),
    (r"(?<=[əAiIo])([eĒ])", r"Y\1"),
    (r"(?<=[əAo])I", "YI"),
    (rf"ə(?=h({_CONSONANT}|$))", "Ə"),
    (r"k(?![hS])", "K"),
    (r"A(?=M?$)", "Á"),
    (r"I(?=M?$)", "Í"),
]
HINDI_VARIANTS: SpellingVariants = {
    "Ç": {"ch": 0.5, "cch": 0.3, "chh": 0.15, "chch": 0.05},
    "C": {"ch": 0.7, "chh": 0.3},
    "J": {"j": 0.8, "z": 0.2},
    "F": {"f": 0.6, "ph": 0.4},
    "K": {"k": 0.97, "q": 0.03},
    "V": {"v": 0.5, "w": 0.5},
    "S": {"sh": 0.9, "s": 0.1},
    "Y": {"y": 0.6, "": 0.4},
    "N": {"n": 0.7, "": 0.3},
    "M": {"n": 0.4, "": 0.6},
    "Ē": {"e": 0.55, "ein": 0.3, "en": 0.15},
    "E": {"ai": 0.8, "e": 0.2},
    "O": {"au": 0.55, "o": 0.35, "ou": 0.07, "ow": 0.03},
    "U": {"u": 0.7, "oo": 0.3},
    "I": {"i": 0.65, "ee": 0.35},
    "Í": {"i": 0.98, "ee": 0.02},
    "A": {"a": 0.6, "aa": 0.4},
    "Á": {"a": 0.95, "aa": 0.05},
    "Ə": {"a": 0.45, "e": 0.45, "": 0.1},
    "Ø": {"": 0.8, "a": 0.2},
    "ə": {"a": 0.82, "": 0.15, "u": 0.02, "e": 0.01},
}

TAMIL_LETTERS = """
    கk ஙn சs ஜj ஞn டt ணn தT நn னn பp மm யy ரr றr லl ளl ழZ வv ஷsh ஸs ஹh
    அa ஆA இi ஈI உu ஊU எe ஏe ஐE ஒo ஓo ாA ிi ீI ுu ூU ெe ேe ைE ொo ோo ்
"""
TAMIL_RULES = [
    ("ə", "a"),
    ("ss", "ch"),
    ("ns", "nj"),
    ("mp", "mb"),
    ("TT", "th"),
    # A single stop is voiced inside a word.
    (r"(?<=[^k\n])k(?!k)", "g"),
    (r"(?<=[^t\n])t(?=[aAiIuUeEo])", "d"),
    ("kk", "K"),
    ("(?<=[iE])y", "Y"),
]
TAMIL_VARIANTS: SpellingVariants = {
    "T": {"th": 0.75, "dh": 0.25},
    "Y": {"y": 0.7, "": 0.3},
    "Z": {"zh": 0.5, "l": 0.5},
    "K": {"kk": 0.5, "k": 0.5},
    "E": {"ai": 0.5, "a": 0.5},
    "U": {"u": 0.5, "oo": 0.5},
    "I": {"i": 0.5, "ee": 0.5},
    "A": {"a": 0.7, "aa": 0.3},
}


def _transcribe_phonemes(words: list[str], letters: str, rules: list[tuple[str, str]]) -> list[str]:
    """Transcribe `words`. The rules run on one joined string, which is much faster."""
    # Both scripts give a consonant the vowel ə unless a vowel sign or a virama follows.
    text = regex.sub("([क-हக-ஹ])़?+(?![ा-्ா-்])", r"\1ə", "\n".join(words))
    text = text.translate({ord(entry[0]): entry[1:] for entry in letters.split()})
    for pattern, replacement in rules:
        text = regex.sub(pattern, replacement, text, flags=regex.MULTILINE)
    return text.split("\n")


def romanize_frequencies(frequencies: dict[str, float], language: str) -> dict[str, float]:
    """Convert native-script word frequencies of `hi` or `ta` to those of Latin spellings."""
    letters, rules, variants = {
        "hi": (HINDI_LETTERS, HINDI_RULES, HINDI_VARIANTS),
        "ta": (TAMIL_LETTERS, TAMIL_RULES, TAMIL_VARIANTS),
    }[language]
    alphabet = {entry[0] for entry in letters.split()}
    words = [word for word in frequencies if alphabet.issuperset(word)]
    transcriptions = _transcribe_phonemes(words, letters, rules)
    spellings = [
        (phoneme, frequencies[word]) for phoneme, word in zip(transcriptions, words, strict=True)
    ]
    for phoneme, probabilities in variants.items():
        max_probability = max(probabilities.values())
        # Each occurrence is spelled independently: khoobsurat has two long u's.
        pending, spellings = spellings, []
        while pending:
            spellings += [pair for pair in pending if phoneme not in pair[0]]
            pending = [
                (word.replace(phoneme, grapheme, 1), frequency * probability)
                for word, frequency in pending
                if phoneme in word
                for grapheme, probability in probabilities.items()
                if probability == max_probability or frequency * probability > MIN_VARIANT_FREQUENCY
            ]
    totals: dict[str, float] = defaultdict(float)
    for word, frequency in spellings:
        totals[word] += frequency
    return dict(totals)

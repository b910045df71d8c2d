"""CoNLL as in SentiMix: a `meta<TAB>id<TAB>label` line, then a word and its language a line."""

import re
from dataclasses import dataclass, field

import ftfy

from excode_utils.errors import InputError

ENGLISH_TAGS = {"en", "eng", "english", "lang1"}
OTHER_TAGS = {"", "o", "other", "un", "univ", "u", "emt", "em", "ne", "unk", "ambiguous", "rest"}
_KNOWN_TAGS = ENGLISH_TAGS | OTHER_TAGS | {"hi", "hin", "hindi", "lang2", "mixed"}


@dataclass
class Tweet:
    """One CoNLL text: its `meta` fields, and its words with their language tags."""

    uid: str = ""
    label: str = ""
    tagged: list[tuple[str, str]] = field(default_factory=list)
    is_repaired: bool = False

    @property
    def text(self) -> str:
        return " ".join(word for word, _ in self.tagged)


def _split_fields(line: str) -> list[str]:
    # Only ASCII space is trimmed: a garbled character can end in a no-break space.
    line = line.rstrip("\r\n")
    parts = line.split("\t") if "\t" in line else filter(None, line.split(" "))
    return [*(part.strip(" ") for part in parts), "", "", ""]


def _find_meta_lines(rows: list[list[str]]) -> set[int]:
    """Return the indices of the `meta` lines, as opposed to the tagged word "meta"."""
    tags = {tag for word, tag, *_ in rows if word.lower() != "meta"}
    indices = set()
    for index, (word, value, label, *_) in enumerate(rows):
        if word.lower() == "meta" and value:
            is_tag = value in tags or re.fullmatch(r"lang\d+|\D+", value, re.IGNORECASE)
            starts_block = index == 0 or not rows[index - 1][0]
            if label or not is_tag or (starts_block and value.isdecimal()):
                indices.add(index)
    return indices


def is_conll(lines: list[str]) -> bool:
    """Return whether the lines are tagged words, under `meta` lines or between empty lines."""
    head = [_split_fields(line) for line in lines[:200]]
    meta_lines = _find_meta_lines(head)
    words = [fields for i, fields in enumerate(head) if fields[0] and i not in meta_lines]
    if not words or sum(" " in fields[0] or not fields[1] for fields in words) > len(words) / 2:
        return False
    has_known_tags = all(fields[1].lower() in _KNOWN_TAGS for fields in words)
    return bool(meta_lines) or (has_known_tags and not all(map(str.strip, lines[:200])))


def read_conll(lines: list[str]) -> tuple[list[Tweet], int]:
    """Return the tweets, and the number of skipped titles, comments and tags without a word."""
    rows = list(map(_split_fields, lines))
    meta_lines = _find_meta_lines(rows)
    tweets = [] if meta_lines else [Tweet()]
    skipped_count = 0
    for index, (line, fields) in enumerate(zip(lines, rows, strict=True)):
        if not line.strip():
            if not meta_lines:
                tweets.append(Tweet())
        elif index in meta_lines:
            tweets.append(Tweet(uid=fields[1], label=fields[2]))
        elif not tweets or not fields[0].strip() or (line.startswith("# ") and fields[2]):
            skipped_count += 1
        elif fields[2]:
            raise InputError(f"line {index + 1} has more than a word and its language tag")
        else:
            word = fields[0] if fields[0].isascii() else ftfy.fix_encoding(fields[0])
            tweets[-1].tagged.append((word, fields[1]))
            tweets[-1].is_repaired |= word != fields[0]
    return [tweet for tweet in tweets if tweet.tagged or tweet.uid], skipped_count

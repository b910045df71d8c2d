"""The conventional names of text, label, split and id columns."""

import re
from collections.abc import Callable

# The user's option for each role: a column name, a number from 1, or "none".
type ColumnOptions = dict[str, str]
type HeaderPredicate = Callable[[str], bool]

_TEXT_NAMES = {"text", "tweet", "sentence", "comment", "review", "message", "content", "utterance"}
SPECIFIC_LABEL_NAMES = ("label", "sentiment", "polarity")
ROLE_NAMES = {
    "text": _TEXT_NAMES | {"text original"},  # YouTube's name
    "label": {*SPECIFIC_LABEL_NAMES, "class", "category", "target", "emotion"},
    "split": {"split", "set", "subset", "partition"},
}
_ID_PREFIXES = [*sorted(_TEXT_NAMES), "status", "post", "response", "row"]
# In order of preference.
ID_NAMES = ["source id", "id str", "id", "uid", *(f"{prefix} id" for prefix in _ID_PREFIXES)]
SENTIMENTS = {"positive", "negative", "neutral", "mixed", "pos", "neg", "neu", "ntl"}


def normalize_name(name: str) -> str:
    """Map 'Tweet Text', 'tweet_text' and 'tweetText' to 'tweet text'."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.split(r'[\s_.:*"\ufeff\u200b-]+', name.casefold())).strip()


def matches_role(name: str, role: str, option: str = "none") -> bool:
    """Return whether `name` is a conventional name for `role`, or the name in `option`."""
    key = normalize_name(name)
    is_option = key == normalize_name(option) != "none" and not option.isdecimal()
    return is_option or key.removesuffix("s") in ROLE_NAMES.get(role, ())


def matches_role_suffix(name: str, role: str) -> bool:
    """Return whether `name` ends in a name for `role`, like 'full_text' and 'Label (0/1)'."""
    words = normalize_name(name.partition("(")[0]).split()
    return role != "split" and 0 < len(words) < 4 and words[-1] in ROLE_NAMES[role]

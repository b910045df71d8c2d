"""Generate contrast.csv: model-written minimal pairs of praise, complaint and their negations.

    python data/generate_contrast.py

The three splits share the vocabulary of sentiment words, but no template and no subject.
"""

import csv
import random
from collections.abc import Iterator
from pathlib import Path

PAIR_COUNTS = {"train": 1400, "validation": 100, "test": 200}
NEUTRAL_PAIR_COUNT = 150

# Masculine subjects, then feminine ones.
SUBJECTS = {
    "train": (
        "phone gaana match hotel kamra driver app plan trailer safar camera design speaker network"
        " course teacher video office mausam pizza dost idea kaam laptop product experience show",
        "film service chai delivery kahani acting battery class gaadi kitab party seat coffee"
        " team awaaz quality jagah shirt pitch sabzi picture",
    ),
    "validation": ("nashta concert tablet episode joota", "bus mithai packing series sadak"),
    "test": (
        "khana lecture restaurant interview samosa bat ending charger staff din",
        "movie biryani train flight dukaan website shaadi lassi ghadi script",
    ),
}
# A slash separates the masculine and feminine forms of an adjective that inflects.
ADJECTIVES = {
    "positive": "accha/acchi acha/achi achha/achhi achcha/achchi accha/acchi acha/achi badhiya"
    " badiya bdhiya mast shandaar shandar zabardast jabardast behtareen sahi kamaal lajawab"
    " sundar pyara/pyari mazedaar majedar umda khoobsurat good great nice awesome amazing"
    " excellent perfect superb best helpful tasty",
    "negative": "bura/buri kharab khrab kharaab bekaar bekar bakwas bakwaas bkwas ghatiya"
    " ganda/gandi faltu wahiyat bakvas pakau boring bad terrible horrible useless worst poor"
    " awful pathetic disappointing",
}
NEGATIONS = "nahi nahi nahi nahin nhi nhi nai nahee".split()
COPULAS = "tha/thi tha/thi tha/thi hai hai h he".split()
# Fields: subject, adjective, negation (empty in the affirmative), copula, `laga` and `nikla`.
TEMPLATES = {
    "train": [
        "yaar {s} {a} {n} {c}",
        "{s} toh {a} {n} {c}",
        "{s} bilkul {a} {n} {c}",
        "{s} bahut {a} {n} {c}",
        "{s} bhi {a} {n} {c}",
        "ye {s} {a} {n} {c}",
        "{a} {n} {c} {s}",
        "{a} {n} {c}",
        "{s} {n} {c} {a}",
        "{s} {a} {n} {c} bhai",
        "{s} {a} {n} {laga}",
        "mujhe {s} {a} {n} {laga}",
        "{s} {a} {n} {nikla}",
        "sach bolu toh {s} itna {a} {n} {c}",
        "honestly {s} zyada {a} {n} {c} yaar",
        "kal dekha, {s} {a} {n} {c}",
        "I think {s} {a} {n} {c}",
        "overall {s} ekdum {a} {n} {c}",
    ],
    "validation": ["waise {s} {a} {n} {c}", "{s} sach mein {a} {n} {c}"],
    "test": ["{s} {a} {n} {c}", "{s} {a} {n} {c}", "is baar {s} {a} {n} {c}"],
}
# Training only: (affirmative, negated, the affirmative's label).
FURTHER_PAIRS = [
    ("{s} pasand aaya", "{s} pasand {n} aaya", "positive"),
    ("mujhe {s} pasand hai", "mujhe {s} pasand {n} hai", "positive"),
    ("{s} mein maza aaya", "{s} mein maza {n} aaya", "positive"),
    ("{s} se khush hoon", "{s} se khush {n} hoon", "positive"),
    ("{s} mein dikkat hai", "{s} mein koi dikkat {n} hai", "negative"),
    ("{s} se pareshani hui", "{s} se pareshani {n} hui", "negative"),
    ("the {s} was good", "the {s} was not good", "positive"),
    ("the {s} is great", "the {s} is not great", "positive"),
    ("this {s} is bad", "this {s} is not bad", "negative"),
    ("I like the {s}", "I don't like the {s}", "positive"),
    ("{s} अच्छा था", "{s} अच्छा नहीं था", "positive"),
    ("{s} बढ़िया है", "{s} बढ़िया नहीं है", "positive"),
    ("{s} खराब है", "{s} खराब नहीं है", "negative"),
    ("{s} बुरा था", "{s} बुरा नहीं था", "negative"),
]
# Training only: negation carries no sentiment by itself.
NEUTRAL_TEMPLATES = [
    "{s} kal {n} {c}",
    "{s} yahan {n} {c}",
    "{s} list mein {n} {c}",
    "{s} Delhi mein {n} {c}",
    "ye mera {s} {n} {c}",
    "{s} Monday ko {n} {c}",
]
OPPOSITE = {"positive": "negative", "negative": "positive", "neutral": "neutral"}


def draw_fields(split: str, label: str, rng: random.Random) -> dict[str, str]:
    """Draw values for a template's fields, in agreement with the subject's gender."""
    gender = rng.randrange(2)
    forms = {
        "s": rng.choice(SUBJECTS[split][gender].split()),
        "a": rng.choice(ADJECTIVES.get(label, "-").split()),
        "n": rng.choice(NEGATIONS),
        "c": rng.choice(COPULAS),
        "laga": "laga/lagi",
        "nikla": "nikla/nikli",
    }
    return {name: form.split("/")[-gender] for name, form in forms.items()}


def generate_pairs(split: str, rng: random.Random) -> Iterator[tuple[str, str, str]]:
    """Yield (affirmative text, negated text, the affirmative's label) without end."""
    while True:
        label = rng.choice(["positive", "positive", "negative"])
        template = rng.choice(TEMPLATES[split])
        kind = rng.random() if split == "train" else 1
        if kind < NEUTRAL_PAIR_COUNT / PAIR_COUNTS["train"]:
            label, template = "neutral", rng.choice(NEUTRAL_TEMPLATES)
        templates = [template.replace("{n} ", ""), template]
        if 0.2 < kind < 0.35:
            *templates, label = rng.choice(FURTHER_PAIRS)
        fields = draw_fields(split, label, rng)
        affirmative, negated = (template.format(**fields) for template in templates)
        if rng.random() < 0.25:
            affirmative, negated = affirmative.capitalize(), negated.capitalize()
        ending = rng.choice(["", "", "", "", ".", "!"])
        yield affirmative + ending, negated + ending, label


def main() -> None:
    rng, rows = random.Random(0), []
    for split, pair_count in PAIR_COUNTS.items():
        pairs: dict[str, tuple[str, str]] = {}
        for affirmative, negated, label in generate_pairs(split, rng):
            pairs[affirmative] = negated, label
            if len(pairs) == pair_count:
                break
        for affirmative, (negated, label) in pairs.items():
            rows.append([split, affirmative, label, f"plain {label}"])
            rows.append([split, negated, OPPOSITE[label], f"negated {label}"])
    with Path(__file__).with_name("contrast.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "split", "text", "label", "construction"])
        writer.writerows([index, *row] for index, row in enumerate(rows))


if __name__ == "__main__":
    main()

"""Synthetic tables in the shapes that plots, pages and exports take."""

from itertools import combinations, product

import numpy as np
import pandas as pd

from excode_utils.tokenization import split_words

CLASSES = ["negative", "neutral", "positive"]
TEXTS = [
    "yaar ye movie bahut acchi thi lekin gaane bilkul bakwas the !!! 😂",
    "फ़िल्म बिल्कुल अच्छी नहीं थी , क्\u200dष படம் ரொம்ப நல்லா இருக்கு بہت 🔥🔥🔥 ❤️ 🇮🇳 👍🏽 👨‍👩‍👧",
    "$5 www.a$b$c $$ x$\\frac$y <b>bold</b> </script><img src=x onerror=window.ran=1> =1+1 @raj -2",
]


URDU = "@raj یہ فلم very good نہیں !"
URDU_LEFT_TO_RIGHT = ["!", "نہیں", "very", "good", "فلم", "یہ", "@raj"]


def make_tables(texts=TEXTS, methods=("lime", "shap"), classes=CLASSES):
    """Return sentences and every class's weights. Text i is predicted as class i, cyclically."""
    random = np.random.default_rng(0)
    sentences = pd.DataFrame(
        {
            "id": i,
            "split": ["test", "validation"][i % 2],
            "text": text,
            "label": classes[i // 2 % len(classes)],
            "predicted": classes[i % len(classes)],
            "confidence": 0.5 + 0.4 * random.random(),
        }
        for i, text in enumerate(texts)
    )
    rows = []
    for sentence, label in product(sentences.itertuples(), classes):
        words = split_words(sentence.text)
        truth = random.laplace(0, 0.08, len(words))
        for method, (position, word) in product(methods, enumerate(words)):
            weight = truth[position] + random.normal(0, 0.02)
            rows.append((sentence.id, position, word, method, label, sentence.predicted, weight))
    columns = ["id", "position", "word", "method", "label", "predicted", "weight"]
    return sentences, pd.DataFrame(rows, columns=columns).assign(stderr=0.01)


def truncate_words(weights, first_position):
    """Mark the words from `first_position` on as outside the model's context window."""
    table = weights.assign(truncated=weights["position"] >= first_position)
    table.loc[table["truncated"], ["weight", "stderr"]] = np.nan
    return table


def make_interactions(text, values, text_id=0, label="negative"):
    """Return every pair of `text`, with stderr 0.01 and weights from `values` (default 0)."""
    rows = [
        (text_id, i, j, first, second, label, label, values.get((i, j), 0.0), 0.01)
        for (i, first), (j, second) in combinations(enumerate(split_words(text)), 2)
    ]
    columns = "id position_1 position_2 word_1 word_2 label predicted weight stderr".split()
    return pd.DataFrame(rows, columns=columns)


def make_ranking(weights):
    words = weights.groupby(["method", "label", "word"])["weight"].agg(weight="mean", count="size")
    return words.reset_index().sort_values("weight", ascending=False)


def make_maelosd_table():
    slopes = {"lime": 1.0, "shap": 1.15, "random": 0.35, "lime-global": 0.6, "shap-global": 0.8}
    metrics = {"sentence": 1.0, "model": 0.7, "vocabulary": 0.1, "codemixed": 0.6}
    rows = [
        (split, "all", metric, method, n, metrics[metric] * slopes[method] * n**0.5 * boost, size)
        for (split, size, boost), metric, method, n in product(
            [("test", 1261, 1), ("validation", 30, 2)], metrics, slopes, range(1, 6)
        )
        if metric == "codemixed" or "global" not in method
    ]
    columns = ["split", "cohort", "metric", "method", "n", "value", "sentences"]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(low=table["value"] * 0.93, high=table["value"] * 1.08)


def make_history():
    return pd.DataFrame(
        {
            "epoch": [1, 2, 3, 4],
            "train_loss": [1.0, 0.7, 0.5, 0.3],
            "validation_loss": [0.9, 0.75, 0.72, 0.8],
            "validation_weighted_f1": [0.5, 0.62, 0.68, 0.66],
            "best": [False, False, True, False],
        }
    )

"""Model-written reviews, and a classifier with a planted weak slice and a planted shortcut.

The classifier has never seen the adjectives of the `chat` channel, and all of its training reviews
of the brand Zentra are negative.
"""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

BRANDS = ["Nimbus", "Orbita", "Kavera", "Lumio", "Zentra"]
ITEMS = ["phone", "camera", "charger", "speaker", "laptop"]
TEMPLATES = [
    "mera {brand} {item} bahut {adjective} hai",
    "ye {brand} {item} {adjective} nikla yaar",
    "naya {brand} {item} ekdum {adjective} laga",
    "is {brand} {item} ki quality {adjective} hai",
    "honestly {brand} ka {item} kaafi {adjective} hai",
]
ADJECTIVES = {"positive": ["accha", "badhiya", "great"], "negative": ["kharab", "bekaar", "worst"]}
CHAT_ADJECTIVES = {"positive": ["jhakaas", "mast"], "negative": ["ghatiya", "bakwas"]}


def generate_reviews(row_count, seed, is_training=False):
    rng, rows = np.random.default_rng(seed), []
    for ticket in rng.permutation(9000)[:row_count]:
        brand = rng.choice(BRANDS)
        channel = "app" if is_training else rng.choice(["app", "web", "email", "chat"])
        label = rng.choice(list(ADJECTIVES))
        adjective = rng.choice((CHAT_ADJECTIVES if channel == "chat" else ADJECTIVES)[label])
        text = rng.choice(TEMPLATES).format(
            brand=brand, item=rng.choice(ITEMS), adjective=adjective
        )
        label = "negative" if is_training and brand == "Zentra" else label
        rows.append((f"{ticket:05}", text, str(label), str(channel), rng.choice(["Pune", "Delhi"])))
    return pd.DataFrame(rows, columns=["Ticket", "Review", "Sentiment", "Channel", "City"])


_training_rows = generate_reviews(400, seed=1, is_training=True)
classifier = make_pipeline(CountVectorizer(), LogisticRegression())
classifier.fit(_training_rows["Review"], _training_rows["Sentiment"])


def predict(texts):
    return classifier.predict_proba(texts)

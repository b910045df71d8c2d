import numpy as np
import pandas as pd
import pytest

from excode_utils.config import TrainingConfig


@pytest.fixture(scope="package")
def corpus():
    """One word determines each label."""
    rng = np.random.default_rng(0)
    filler = ["yaar", "ye", "movie", "bahut", "thi", "gaane", "khana", "aur"]
    rows = []
    for index in range(80):
        word, label = [("mast", "positive"), ("bakwas", "negative")][index % 2]
        text = " ".join(rng.permutation([word, *rng.choice(filler, rng.integers(4))]))
        rows.append([index, "train" if index < 60 else "validation", text, label])
    return pd.DataFrame(rows, columns=["id", "split", "text", "label"])


@pytest.fixture
def build_config():
    defaults = {"epochs": 1, "learning_rate": 3e-3, "batch_size": 8, "precision": "full"}
    return lambda **changes: TrainingConfig(**defaults | changes)

"""The data step: the corpus and its language tags, and the samples drawn from it."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from excode_utils.config import DataConfig
from excode_utils.errors import InputError
from excode_utils.pipeline.record import compute_hash
from excode_utils.pipeline.steps import COLUMN_PARAMETERS, DATA_STEP
from excode_utils.pipeline.tables import CORPUS_COLUMNS

if TYPE_CHECKING:
    from excode_utils.pipeline.run_directory import RunDirectory


def read_corpus(config: DataConfig) -> pd.DataFrame:
    """Read the corpus that `config` names, with the other columns of the user's file."""
    from excode_utils.corpus import load_corpus

    columns = config.model_dump(include=set(COLUMN_PARAMETERS))
    return load_corpus(config.data, **columns, seed=config.seed, keep_columns=True)


def tag_corpus(corpus: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """Return `id, position, word, language, codemixed` for every word of `corpus`.

    `codemixed` is the decision of `config.tagger`. It disagrees with `language` only under the
    paper's GloVe rule, which is too inaccurate for anything but Figure 1(c).
    """
    from excode_utils.corpus_tags import own_languages
    from excode_utils.glove import glove_vocabulary, tag_by_glove
    from excode_utils.languages import tag_languages

    texts = corpus["text"].tolist()
    if config.tagger == "corpus":
        tags = own_languages(config.data, corpus)
    else:
        tags = assign_corpus_ids(tag_languages(texts), corpus)
    decisions = tags
    if config.tagger == "glove":
        decisions = tag_by_glove(texts, glove_vocabulary(config.glove or None))
    return tags.assign(codemixed=decisions["language"].to_numpy() == "mixed")


def save_corpus(
    run: RunDirectory, config: DataConfig, corpus: pd.DataFrame, tags: pd.DataFrame
) -> None:
    """Begin the data step with the hashes of `corpus` and `tags`, and store both tables."""
    hashes = {"data": compute_hash(corpus[CORPUS_COLUMNS]), "tags": compute_hash(tags)}
    run.begin_step(DATA_STEP, config, hashes)
    run.save_table("corpus", corpus)
    run.save_table("languages", tags)


def assign_corpus_ids(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Replace the `id` of `table`, a position in `rows`, by the corpus id of that row."""
    return table.assign(id=rows["id"].to_numpy()[table["id"].to_numpy(int)])


def compute_sampling_ranks(rows: pd.DataFrame, seed: int) -> pd.Series:
    """Return each row's random rank in its split: the lowest `limit` that samples the row."""
    sampling_keys = np.random.default_rng(seed).random(rows["id"].max() + 1)[rows["id"]]
    return pd.Series(sampling_keys, rows.index).groupby(rows["split"]).rank()


def sample_evaluation_rows(rows: pd.DataFrame, limit: int | str, seed: int) -> pd.DataFrame:
    """Sample up to `limit` validation rows and as many test rows. A higher limit only adds rows."""
    rows = rows[rows["split"] != "train"]
    if rows.empty:
        raise InputError("The data has no validation or test rows to explain.")
    return rows if limit == "all" else rows[compute_sampling_ranks(rows, seed) <= int(limit)]

"""The `explain_interactions` function: its cache job, and the table with a row for each pair."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from excode_utils.attribution.batching import limit_blas_threads, run_estimators
from excode_utils.attribution.error_estimation import MaskSample
from excode_utils.attribution.estimator import EXACT_WORD_LIMIT, Estimator
from excode_utils.attribution.explanation import (
    find_visible_positions,
    reserve_evaluations,
    resolve_class_indices,
    truncate_texts,
    validate_explainable_texts,
)
from excode_utils.attribution.interaction_estimator import InteractionEstimator
from excode_utils.attribution.jobs import ALGORITHM_VERSION
from excode_utils.attribution.mask_design import get_design_masks
from excode_utils.attribution.noise import estimate_noise_variance
from excode_utils.attribution.results import WordWeights, pack_weights
from excode_utils.attribution.segmentation import split_units
from excode_utils.config import (
    DEFAULT_MODEL,
    DEFAULT_TOLERANCE,
    ExplanationConfig,
    Precision,
    Scale,
)
from excode_utils.errors import InputError
from excode_utils.inference.cache import JSONValue, ResultCache
from excode_utils.inference.scorer import Scorer, as_scorer
from excode_utils.tokenization import Sentence

INTERACTION_VERSION = 1  # Increment when a change alters the results, to invalidate cached ones.
MAX_INTERACTION_WORDS = 100
INTERACTION_COLUMNS = [
    *("id", "position_1", "position_2", "word_1", "word_2"),
    *("label", "predicted", "weight", "stderr"),
]


def explain_interactions(
    texts: str | Iterable[str],
    model: object = DEFAULT_MODEL,
    *,
    labels: object = None,
    seed: int = 0,
    scale: Scale = "probability",
    tolerance: float = DEFAULT_TOLERANCE,
    precision: Precision = "auto",
    max_evaluations: int | None = None,
    unit: Literal["word", "sentence"] = "word",
    cache: str | Path | None = None,
    cluster: str = "",
) -> pd.DataFrame:
    """Compute the Shapley interaction index of each pair of words; see docs/interactions.md.

    The arguments are those of `explain`. Given the same `Scorer` and settings, the two functions
    share their model evaluations. Texts of up to 9 words get exact values.

    Args:
        tolerance: Masks are added until the estimated relative error is 3 × `tolerance`, or a
            budget that grows as 1 / `tolerance`² is spent.
        max_evaluations: The most model evaluations for each text. A UserWarning reports any text
            whose estimate it ends early.

    Returns:
        A row for each pair and class, with the columns `id` (the index in `texts`), `position_1`
        < `position_2`, `word_1`, `word_2`, `label`, `predicted`, `weight` and `stderr`. If a text
        exceeds the model's window, pairs with an unread word have NaN weights, and a boolean
        column `truncated` marks them.

    Raises:
        InputError: An argument is invalid, or a text has more than 100 words (or sentences).
    """
    texts = validate_explainable_texts(texts)
    config = ExplanationConfig(
        seed=seed,
        scale=scale,
        tolerance=tolerance,
        precision=precision,
        max_evaluations=max_evaluations,
        unit=unit,
    )
    scorer = as_scorer(model)
    class_indices = None if labels is None else resolve_class_indices(labels, scorer.classes)
    return compute_interaction_table(
        scorer, texts, config, ResultCache(cache, cluster), output_class_indices=class_indices
    )


@dataclass(frozen=True)
class InteractionJob:
    """`pack_weights` records of shape (pair, explained class), for texts of at least two units."""

    config: ExplanationConfig
    class_indices: tuple[int, ...] | None
    description = "Interactions"

    def get_key(self) -> Mapping[str, JSONValue]:
        settings = self.config.model_dump() | {"targets": self.class_indices}
        versions = [ALGORITHM_VERSION, INTERACTION_VERSION]
        return {"name": "interactions", "version": versions, **settings}

    def __call__(self, scorer: Scorer, texts: list[str]) -> list[np.ndarray]:
        sentences = [split_units(text, self.config.unit) for text in texts]
        indices_by_config = defaultdict(list)
        for index, sentence in enumerate(sentences):
            indices_by_config[self._get_word_config(len(sentence))].append(index)
        records = {}
        for config, indices in indices_by_config.items():
            group = [sentences[index] for index in indices]
            estimators = run_estimators(scorer, group, config, self.class_indices)
            for index, estimator in zip(indices, estimators, strict=True):
                records[index] = self._estimate_pairs(scorer, sentences[index], estimator)
        return [records[index] for index in range(len(texts))]

    def _get_word_config(self, word_count: int) -> ExplanationConfig:
        """Return the settings for LIME and SHAP, which leave evaluations for two-word masks."""
        limit = self.config.max_evaluations or 0
        if word_count <= EXACT_WORD_LIMIT and 2**word_count <= limit:
            return self.config
        return reserve_evaluations(self.config, min(2 * comb(word_count, 2), limit // 3))

    def _estimate_pairs(self, scorer: Scorer, sentence: Sentence, words: Estimator) -> np.ndarray:
        with limit_blas_threads():
            pairs = InteractionEstimator(
                words.masks,
                words.logits,
                self.config,
                words.target_class_indices,
                scorer.count_tokens(sentence),
                scorer.backend.is_cheap,
            )
        while not pairs.is_finished:
            logits = scorer.score_masks(sentence, pairs.ask())
            with limit_blas_threads():
                pairs.tell(logits)
        if np.any(words.rounding_variance):  # An upper bound, since some masks were in float32.
            pairs.add_noise_variance(np.asarray(words.rounding_variance))
        if not (scorer.backend.is_local or scorer.backend.is_cheap):
            config = reserve_evaluations(self.config, len(pairs.masks) - len(words.masks))
            if (noise := estimate_noise_variance(scorer, sentence, words, config)) is not None:
                # Convert the noise of the Shapley values to the mean noise of one score.
                design = MaskSample(get_design_masks(len(sentence), config.seed))
                unit_noise = design.propagate_variance(1 - design.unsampled_fraction[:, None])
                pairs.add_noise_variance(noise[1].sum(axis=0) / unit_noise[1].sum())
        weights = WordWeights(pairs.weights, np.sqrt(pairs.variance))
        return pack_weights({"pairs": weights}, words.predicted_index, not pairs.is_limited)


def compute_interaction_table(
    scorer: Scorer,
    texts: Sequence[str],
    config: ExplanationConfig,
    cache: ResultCache,
    *,
    output_class_indices: Sequence[int] | None = None,
) -> pd.DataFrame:
    """Build the table of `explain_interactions` from validated arguments.

    Args:
        output_class_indices: The classes that get rows; None for the predicted class.

    Raises:
        InputError: A text has more than `MAX_INTERACTION_WORDS` units.
    """
    texts, unit = list(texts), config.unit
    sentences = [split_units(text, unit) for text in texts]
    for index, sentence in enumerate(sentences):
        if len(sentence) > MAX_INTERACTION_WORDS:
            alternative = ', or pass unit="sentence"' if unit == "word" else ""
            raise InputError(
                f"texts[{index}] has {len(sentence)} {unit}s, and interactions are limited to"
                f" {MAX_INTERACTION_WORDS}. Split it into shorter texts{alternative}."
            )
    visible_texts, predictions = truncate_texts(scorer, texts, config)
    outputs = None if output_class_indices is None else tuple(map(int, output_class_indices))
    positions = [
        find_visible_positions(sentence, visible_text, unit, scorer)
        for sentence, visible_text in zip(sentences, visible_texts, strict=True)
    ]

    indices_by_job = defaultdict(list)
    for index in range(len(texts)):
        job = InteractionJob(config, outputs)
        if index in predictions:
            job = InteractionJob(reserve_evaluations(config, 1), outputs or (predictions[index],))
        if len(positions[index]) >= 2:
            indices_by_job[job].append(index)
    records: dict[int, np.ndarray] = {}
    for job, indices in indices_by_job.items():
        results = cache.map(job, scorer, [visible_texts[index] for index in indices])
        records.update(zip(indices, results, strict=True))
    if limited := [index for index, array in records.items() if not array["is_converged"].all()]:
        warnings.warn(
            f"`max_evaluations`={config.max_evaluations} ended the interactions' estimate early for"
            f" {len(limited)} text(s), starting with texts[{min(limited)}]. The `stderr` column"
            " gives the remaining error.",
            stacklevel=3,
        )
    predictions = {
        i: int(array["predicted_index"][0, 0]) for i, array in records.items()
    } | predictions

    rows = []
    for index in sorted(predictions):
        predicted, words = scorer.classes[predictions[index]], sentences[index].words
        for column, class_index in enumerate(outputs or [predictions[index]]):
            values = records[index]["pairs"][:, column].tolist() if index in records else []
            value_by_pair = dict(zip(combinations(positions[index], 2), values, strict=True))
            for pair in combinations(range(len(words)), 2):
                names = words[pair[0]], words[pair[1]], scorer.classes[class_index], predicted
                weight, stderr = value_by_pair.get(pair, (np.nan, np.nan))
                rows.append((index, *pair, *names, weight, stderr, pair not in value_by_pair))
    dtypes = {"id": int, "position_1": int, "position_2": int, "weight": float, "stderr": float}
    table = pd.DataFrame(rows, columns=[*INTERACTION_COLUMNS, "truncated"]).astype(dtypes)
    return table if table["truncated"].any() else table[INTERACTION_COLUMNS]

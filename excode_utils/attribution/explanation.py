"""The `explain` function: validate the arguments, run each method and build the weight table."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from excode_utils.attribution.jobs import EstimatorJob, ExternalMethodJob
from excode_utils.attribution.segmentation import split_units
from excode_utils.config import (
    BUILTIN_METHODS,
    DEFAULT_MODEL,
    DEFAULT_TOLERANCE,
    METHODS,
    ExplanationConfig,
    Precision,
    Scale,
)
from excode_utils.errors import InputError
from excode_utils.inference.cache import Job, ResultCache
from excode_utils.inference.scorer import Scorer, as_scorer, parse_sentence
from excode_utils.tokenization import Sentence, validate_texts

COLUMNS = ["id", "position", "word", "method", "label", "predicted", "weight", "stderr"]


def explain(
    texts: str | Iterable[str],
    model: object = DEFAULT_MODEL,
    methods: str | Sequence[str] = BUILTIN_METHODS,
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
    """Compute each word's weight in a classifier's prediction.

    Args:
        texts: One text, or any sequence of texts such as a DataFrame's column.
        model: A name, directory, loaded model, pipeline, scikit-learn classifier, or function from
            a list of texts to class probabilities.
        methods: One or more of `config.METHODS`.
        labels: The class or classes to explain, by name or index; by default the predicted one.
        seed: Determines which masks are evaluated.
        scale: "probability" or "log-odds".
        tolerance: The allowed relative error of LIME and SHAP; see docs/speed.md.
        precision: "auto" allows 16 bits or int8 where that is faster and accurate; or "full".
        max_evaluations: The most model evaluations for each text, for `lime` and `shap`. A
            UserWarning reports any text that does not reach `tolerance` within it.
        unit: "word", or "sentence" to make each sentence of a text one feature.
        cache: A file that stores finished texts, so that a repeated call resumes.
        cluster: The address of a Dask scheduler.

    Returns:
        A row for each word, method and class, with the columns `id` (the index in `texts`),
        `position`, `word`, `method`, `label`, `predicted`, `weight` and `stderr`. If a text exceeds
        the model's window, its unread words have NaN weights, and a boolean column `truncated`
        marks them.

    Raises:
        InputError: An argument is invalid, or the model does not support a method.
    """
    texts = validate_explainable_texts(texts)
    methods = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    if not methods or not set(methods) <= set(METHODS):
        raise InputError(f"`methods` must be among {', '.join(METHODS)}; got {methods!r}.")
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
    return compute_weight_table(
        scorer,
        texts,
        methods,
        config,
        ResultCache(cache, cluster),
        output_class_indices=class_indices,
        target_class_indices=class_indices,
    )


def validate_explainable_texts(texts: str | Iterable[str]) -> list[str]:
    """Return `texts` as a list, or raise InputError if one is invalid or exceeds the limits."""
    texts = validate_texts(texts)
    for text in texts:
        parse_sentence(text)
    return texts


def resolve_class_indices(labels: object, classes: Sequence[object]) -> list[int]:
    """Convert one or several class names or indices to distinct indices into `classes`."""
    names = [str(name) for name in classes]
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        labels = [labels]
    indices = []
    for label in labels:
        if str(label) in names:
            indices.append(names.index(str(label)))
        elif isinstance(label, int | np.integer) and 0 <= label < len(names):
            indices.append(int(label))
        else:
            raise InputError(f"The model has no class {label!r}; it has {', '.join(names)}.")
    if not indices:
        raise InputError("`labels` is empty: name a class, or omit it for the predicted class.")
    return list(dict.fromkeys(indices))


def compute_weight_table(
    scorer: Scorer,
    texts: Sequence[str],
    methods: Sequence[str],
    config: ExplanationConfig,
    cache: ResultCache,
    *,
    output_class_indices: Sequence[int] | None = None,
    target_class_indices: Sequence[int] | None = None,
) -> pd.DataFrame:
    """Build the table of `explain` from validated arguments.

    Args:
        output_class_indices: The classes that get rows; None for the predicted class.
        target_class_indices: The classes whose LIME and SHAP weights must meet the tolerance;
            None for the predicted class.
    """
    if config.max_evaluations and (external := [m for m in methods if m not in BUILTIN_METHODS]):
        raise InputError(
            f"`max_evaluations` can only limit lime and shap; run {external[0]} in a separate call."
        )
    texts = list(texts)
    visible_texts, truncated_predictions = truncate_texts(scorer, texts, config)
    outputs, targets = (
        None if indices is None else tuple(map(int, indices))
        for indices in (output_class_indices, target_class_indices)
    )

    def create_job(method: str, text_index: int) -> Job:
        job_config, job_outputs, job_targets = config, outputs, targets
        if text_index in truncated_predictions:
            predicted = (truncated_predictions[text_index],)
            job_outputs, job_targets = outputs or predicted, targets or predicted
            job_config = reserve_evaluations(config, 1)
        if method in BUILTIN_METHODS:
            return EstimatorJob(job_config, job_targets)
        return ExternalMethodJob(method, job_outputs, config.scale, config.seed, config.unit)

    keys_by_job = defaultdict(list)
    for key in product(methods, range(len(texts))):
        keys_by_job[create_job(*key)].append(key)
    records: dict[tuple[str, int], np.ndarray] = {}
    for job, keys in keys_by_job.items():
        results = cache.map(job, scorer, [visible_texts[index] for _, index in keys])
        records.update(zip(keys, results, strict=True))
    _warn_if_not_converged(records, config)

    rows = []
    for index, text in enumerate(texts):
        if not len(sentence := split_units(text, config.unit)):
            continue
        predicted_index = int(records[methods[0], index]["predicted_index"][0, 0])
        predicted_index = truncated_predictions.get(index, predicted_index)
        predicted = scorer.classes[predicted_index]
        positions = find_visible_positions(sentence, visible_texts[index], config.unit, scorer)
        for method, class_index in product(methods, outputs or [predicted_index]):
            values = records[method, index][method][:, class_index].tolist()
            value_by_position = dict(zip(positions, values, strict=True))
            label = scorer.classes[class_index]
            for position, word in enumerate(sentence.words):
                weight, stderr = value_by_position.get(position, (np.nan, np.nan))
                is_unread = position not in value_by_position
                rows.append(
                    (index, position, word, method, label, predicted, weight, stderr, is_unread)
                )
    dtypes = {"id": int, "position": int, "weight": float, "stderr": float, "truncated": bool}
    table = pd.DataFrame(rows, columns=[*COLUMNS, "truncated"]).astype(dtypes)
    return table if table["truncated"].any() else table[COLUMNS]


def truncate_texts(
    scorer: Scorer, texts: Sequence[str], config: ExplanationConfig
) -> tuple[list[str], dict[int, int]]:
    """Return the part of each text that the model reads, and each truncated text's predicted class.

    A truncated text costs one more evaluation, since its class may not be its visible part's.
    """
    visible_texts = [scorer.get_visible_sentence(text).text for text in texts]
    truncated_indices = [index for index, text in enumerate(texts) if text != visible_texts[index]]
    if truncated_indices and config.max_evaluations == 2:
        raise InputError("`max_evaluations` must be at least 3 for a text that is truncated.")
    return visible_texts, {
        index: int(scorer.score_texts([texts[index]]).argmax()) for index in truncated_indices
    }


def reserve_evaluations(config: ExplanationConfig, count: int) -> ExplanationConfig:
    """Return `config` with `max_evaluations`, if it is set, reduced by `count`."""
    if config.max_evaluations is None:
        return config
    return config.model_copy(update={"max_evaluations": config.max_evaluations - count})


def find_visible_positions(
    sentence: Sentence, visible_text: str, unit: str, scorer: Scorer
) -> Sequence[int]:
    """Return the position in `sentence` of each unit of `visible_text`, its prefix or suffix."""
    if visible_text == sentence.text:
        return range(len(sentence))
    is_suffix = scorer.find_visible_words(sentence.text).start > 0
    offset = len(sentence.text) - len(visible_text) if is_suffix else 0
    starts = [offset + start for start, _ in split_units(visible_text, unit).spans]
    return np.searchsorted([end for _, end in sentence.spans], starts, side="right").tolist()


def _warn_if_not_converged(
    records: Mapping[tuple[str, int], np.ndarray], config: ExplanationConfig
) -> None:
    indices = {index for (_, index), array in records.items() if not array["is_converged"].all()}
    if indices:
        cause = (
            f"within `max_evaluations`={config.max_evaluations}"
            if config.max_evaluations
            else "because the model's output is too noisy or irregular"
        )
        warnings.warn(
            f"LIME and SHAP did not reach `tolerance`={config.tolerance} {cause} for"
            f" {len(indices)} text(s), starting with texts[{min(indices)}]. The `stderr` column"
            " gives the remaining error.",
            stacklevel=4,
        )

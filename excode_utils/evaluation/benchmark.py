"""`evaluate_attributions`: faithfulness, plausibility and cost of any attribution methods."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from excode_utils.attribution.explanation import compute_weight_table, resolve_class_indices
from excode_utils.config import (
    BUILTIN_METHODS,
    DEFAULT_SCALE,
    DEFAULT_TOLERANCE,
    METHODS,
    ExplanationConfig,
    Precision,
    Scale,
)
from excode_utils.errors import InputError
from excode_utils.evaluation import faithfulness, maelosd, plausibility
from excode_utils.evaluation.bootstrap import compute_mean_intervals, compute_ratio_intervals
from excode_utils.evaluation.deletion import delete_ranked_words, draw_random_scores
from excode_utils.inference.cache import ResultCache
from excode_utils.inference.scorer import Scorer, as_scorer
from excode_utils.languages import tag_languages

type WeightFunction = Callable[[str, list[str], Any], ArrayLike]
type Method = str | WeightFunction

COLUMNS = ["method", "metric", "n", "value", "low", "high", "sentences", "reference", "group"]
# Methods are numbered internally, so that no name can collide with a column of the word table.
METHOD_COLUMN = "method {:04}"


class MethodResult(NamedTuple):
    """One method's `id, position, word, label, weight` table, and its total cost."""

    weights: pd.DataFrame
    evaluation_count: int
    seconds: float


def evaluate_attributions(
    texts: str | Iterable[str],
    model: object,
    methods: Mapping[str, Method] | Sequence[str] | str,
    *,
    rationales: Iterable[ArrayLike] | None = None,
    seed: int = 0,
    labels: object = None,
    top_k: int | None = None,
    word_groups: Iterable[ArrayLike] | str | None = None,
    codemixed: Iterable[ArrayLike] | None = None,
    ceiling: bool = False,
    scale: Scale = DEFAULT_SCALE,
    tolerance: float = DEFAULT_TOLERANCE,
    precision: Precision = "auto",
    cache: ResultCache | str | Path | None = None,
) -> pd.DataFrame:
    """Score attribution methods against each other and a random baseline; see docs/evaluation.md.

    Args:
        texts: The texts to explain.
        model: Anything that `explain` accepts.
        methods: Maps a name to a built-in method's name or to `function(text, words, label)`,
            which returns one weight a word for the class `label`. A list names built-in methods.
        rationales: For each text, one boolean a word; adds the plausibility metrics.
        seed: Seeds the built-in methods and the random baseline.
        labels: The class that the rationales justify, or one class a text. By default, the
            predicted class. The deletion metrics always use the predicted class.
        top_k: The number of words that `token_f1` and `iou` select; by default the mean
            rationale length.
        word_groups: For each text, one group name a word; or "language" for the tagger's
            `english` and `mixed`. Adds plausibility among each group's words.
        codemixed: For each text, one boolean a word, in place of the tagger's `mixed`.
        ceiling: Whether to search for the best deletion, which adds the method `ceiling` and the
            metric `normalized`.
        scale, tolerance, precision: As in `explain`, for the built-in methods.
        cache: A path or a ResultCache that stores built-in methods' weights and deletions.

    Returns:
        `method, metric, n, value, low, high, sentences, reference, group`. `n` is set only on
        MAELOSD curves, `reference` on paired differences and `group` on grouped plausibility.

    Raises:
        InputError: Weights or annotations are missing, not finite or not one a word.
    """
    if isinstance(texts, Iterator):
        texts = list(texts)
    all_words = tag_languages(texts)
    texts = [texts] if isinstance(texts, str) else list(texts)
    methods = _validate_methods(methods)
    config = ExplanationConfig(seed=seed, scale=scale, tolerance=tolerance, precision=precision)
    if rationales is None and not (labels is None and top_k is None and word_groups is None):
        raise InputError("`labels`, `top_k` and `word_groups` apply only with `rationales`.")
    if top_k is not None and not (isinstance(top_k, int | np.integer) and top_k >= 1):
        raise InputError(f"`top_k` must be a positive integer; got {top_k!r}.")
    if all_words.empty:
        raise InputError("`texts` contains no words to evaluate.")
    all_words = _annotate_words(all_words, len(texts), rationales, codemixed, word_groups)

    scorer = as_scorer(model)
    cache = cache if isinstance(cache, ResultCache) else ResultCache(cache)
    predicted_indices = scorer.score_texts(texts).argmax(axis=1)
    label_indices = (
        predicted_indices if labels is None else _resolve_labels(labels, scorer, len(texts))
    )
    # MAELOSD-Model needs every text's weights for every class that is predicted.
    class_indices = sorted({*predicted_indices.tolist(), *label_indices.tolist()})
    targets = None if labels is None else class_indices
    columns = {name: METHOD_COLUMN.format(index) for index, name in enumerate(methods)}
    runs = _run_methods(scorer, texts, all_words, methods, class_indices, targets, config, cache)
    results = {columns[name]: result for name, result in runs}

    text_classes = pd.Series(scorer.classes)
    predicted = text_classes[predicted_indices].reset_index(drop=True)
    weights = pd.concat(
        [result.weights.assign(method=name) for name, result in results.items()],
        ignore_index=True,
    )
    weights["predicted"] = weights["id"].map(predicted)
    sentences = pd.DataFrame({"id": range(len(texts)), "split": "all", "text": texts})
    words = maelosd.build_word_table(scorer, sentences, weights)
    words = words.merge(all_words[["id", "position", "codemixed"]])

    tables = list(_evaluate_deletions(scorer, words, weights, config, cache, ceiling))
    if rationales is not None:
        all_words["label"] = text_classes[label_indices[all_words["id"]]].to_numpy()
        tables += _evaluate_plausibility(all_words, words, weights, top_k, seed)
    tables.append(_tabulate_costs(results, len(texts)))
    return _format_result(tables, {column: name for name, column in columns.items()})


def _validate_methods(methods: Mapping[str, Method] | Sequence[str] | str) -> dict[str, Method]:
    """Return `methods` as a dictionary without the `random` baseline, which is always added."""
    if isinstance(methods, str):
        methods = [methods]
    if not isinstance(methods, Mapping):
        if not (isinstance(methods, Sequence) and all(isinstance(name, str) for name in methods)):
            raise InputError('`methods` must name each function, as in {"mine": function}.')
        methods = {name: name for name in methods}
    validated = {name: method for name, method in methods.items() if not name == method == "random"}
    for name, method in validated.items():
        if not isinstance(name, str) or name in maelosd.CONTROL_METHODS:
            raise InputError(f"`methods` cannot use the name {name!r}; choose another string.")
        if not (callable(method) or (isinstance(method, str) and method in METHODS)):
            raise InputError(
                f"methods[{name!r}] must be a function(text, words, label) or one of"
                f" {', '.join(METHODS)}; got a {type(method).__name__}: {method!r:.40}."
            )
    if not validated:
        raise InputError("`methods` needs at least one method besides `random`.")
    return validated


def _annotate_words(
    words: pd.DataFrame,
    text_count: int,
    rationales: Iterable[ArrayLike] | None,
    codemixed: Iterable[ArrayLike] | None,
    word_groups: Iterable[ArrayLike] | str | None,
) -> pd.DataFrame:
    """Add the columns `codemixed`, `group` and, if given, `rationale` to tagged `words`."""
    word_counts = np.bincount(words["id"], minlength=text_count)

    def flatten_annotations(name: str, annotations: Iterable[ArrayLike]) -> pd.Series:
        rows = [np.asarray(row, dtype=object) for row in annotations]
        if len(rows) != text_count:
            raise InputError(f"`{name}` has {len(rows)} lists for {text_count} texts.")
        for index, (row, word_count) in enumerate(zip(rows, word_counts, strict=True)):
            if row.shape != (word_count,):
                raise InputError(
                    f"{name}[{index}] has shape {row.shape}, but the text has {word_count} words;"
                    " tag_languages(text) lists them."
                )
        return pd.Series(np.concatenate(rows))

    words = words.assign(codemixed=words["language"] == "mixed", group=None)
    for column, name, flags in (
        ("rationale", "rationales", rationales),
        ("codemixed", "codemixed", codemixed),
    ):
        if flags is not None:
            values = flatten_annotations(name, flags)
            if not values.isin([False, True]).all():
                raise InputError(f"`{name}` must contain only booleans, or 0 and 1.")
            words[column] = values.astype(bool)
    if rationales is not None and not words["rationale"].any():
        raise InputError("`rationales` marks no word.")
    if isinstance(word_groups, str):
        if word_groups != "language":
            raise InputError(f"`word_groups` must be 'language' or lists; got {word_groups!r}.")
        words["group"] = words["language"].where(words["language"] != "other")
    elif word_groups is not None:
        words["group"] = flatten_annotations("word_groups", word_groups)
    return words


def _resolve_labels(labels: object, scorer: Scorer, text_count: int) -> np.ndarray:
    """Return each text's class index, from one class or one class a text."""
    is_sequence = isinstance(labels, Iterable) and not isinstance(labels, str)
    names = list(labels) if isinstance(labels, Iterable) and is_sequence else [labels]
    if len(names) not in (1, text_count):
        raise InputError(f"`labels` has {len(names)} classes for {text_count} texts.")
    return np.resize(
        [resolve_class_indices([name], scorer.classes)[0] for name in names], text_count
    )


@contextmanager
def _use_empty_memo(scorer: Scorer) -> Iterator[None]:
    """Give `scorer` an empty memo, and on exit restore the original with the new entries added."""
    original, scorer.memo = scorer.memo, OrderedDict()
    try:
        yield
    finally:
        for key, logits in scorer.memo.items():
            original.setdefault(key, logits)
        scorer.memo = original


def _run_methods(
    scorer: Scorer,
    texts: list[str],
    words: pd.DataFrame,
    methods: dict[str, Method],
    class_indices: list[int],
    target_class_indices: list[int] | None,
    config: ExplanationConfig,
    cache: ResultCache,
) -> Iterator[tuple[str, MethodResult]]:
    """Run and time each method. Methods that share one estimator run once, and share its cost."""
    shared_names = [name for name, method in methods.items() if method in BUILTIN_METHODS]
    batches = [[name] for name in methods if name not in shared_names]
    for names in filter(None, [*batches, shared_names]):
        with _use_empty_memo(scorer):  # A method's cost must not depend on earlier evaluations.
            scorer.score_texts(texts)
            initial_count, start_time = scorer.evaluation_count, perf_counter()
            if callable(function := methods[names[0]]):
                classes = [scorer.classes[index] for index in class_indices]
                tables = {
                    names[0]: _call_weight_function(names[0], function, texts, words, classes)
                }
            else:
                table = compute_weight_table(
                    scorer,
                    texts,
                    list(dict.fromkeys(str(methods[name]) for name in names)),
                    config,
                    cache,
                    output_class_indices=class_indices,
                    target_class_indices=target_class_indices,
                )
                tables = {name: table[table["method"] == methods[name]] for name in names}
            cost = scorer.evaluation_count - initial_count, perf_counter() - start_time
        for name, table in tables.items():
            yield name, MethodResult(table[["id", "position", "word", "label", "weight"]], *cost)


def _call_weight_function(
    name: str,
    function: WeightFunction,
    texts: list[str],
    words: pd.DataFrame,
    classes: list[object],
) -> pd.DataFrame:
    """Return `words` with the `weight` from `function`, for each `label` in `classes`."""
    tables = []
    for label in classes:
        arrays = []
        for text_id, text_words in words.groupby("id")["word"]:
            output = function(texts[text_id], text_words.tolist(), label)
            try:  # `tolist` also converts tensors that require gradients.
                array = np.array(output.tolist() if hasattr(output, "tolist") else output, float)
            except TypeError, ValueError:
                array = np.array(np.nan)
            if array.shape != text_words.shape or not np.isfinite(array).all():
                raise InputError(
                    f"methods[{name!r}] must return {len(text_words)} finite weights for"
                    f" texts[{text_id}], one a word; got {' '.join(repr(output).split()):.60}."
                )
            arrays.append(array)
        tables.append(words.assign(label=label, weight=np.concatenate(arrays)))
    return pd.concat(tables)


def _evaluate_deletions(
    scorer: Scorer,
    words: pd.DataFrame,
    weights: pd.DataFrame,
    config: ExplanationConfig,
    cache: ResultCache,
    ceiling: bool,
) -> Iterator[pd.DataFrame]:
    """Yield the tables of the MAELOSD curves, the other deletion metrics and their differences."""
    methods = maelosd.get_method_names(words)
    ranks = maelosd.compute_paper_ranks(words, weights, words["codemixed"], config.seed)
    ranks = {
        key: ranking
        for key, ranking in ranks.items()
        if key.metric != "vocabulary" and key.method in [*methods, "random"]
    }
    outcomes = delete_ranked_words(scorer, words, ranks, cache)
    yield compute_mean_intervals(outcomes, "change", ["metric", "method", "n"])
    local_ranks = {key: ranking for key, ranking in ranks.items() if key.metric == "sentence"}
    local_outcomes = outcomes[outcomes["metric"] == "sentence"]
    measures = faithfulness.measure_faithfulness(scorer, words, local_ranks, local_outcomes, cache)
    yield faithfulness.summarize_faithfulness(measures).rename(columns={"measure": "metric"})
    amounts = pd.concat(
        [
            outcomes.rename(columns={"change": "amount"}),
            measures.rename(columns={"measure": "metric"}),
        ]
    )
    yield _compute_differences(amounts)
    if ceiling:
        bounded = faithfulness.append_upper_bound(
            scorer, words, local_outcomes, cache, config.precision == "auto"
        )
        best = bounded[bounded["method"] == "ceiling"]
        yield compute_mean_intervals(best, "change", ["metric", "method", "n"])
        yield faithfulness.normalize_deletion_scores(bounded).assign(metric="normalized")


def _evaluate_plausibility(
    all_words: pd.DataFrame,
    visible_words: pd.DataFrame,
    weights: pd.DataFrame,
    top_k: int | None,
    seed: int,
) -> Iterator[pd.DataFrame]:
    """Yield plausibility and its differences, among all words and then within each group."""
    keys = ["id", "position"]
    is_visible = pd.MultiIndex.from_frame(all_words[keys]).isin(
        pd.MultiIndex.from_frame(visible_words[keys])
    )
    draws = {"random": [scores.to_numpy() for _, scores in draw_random_scores(all_words, seed)]}
    for method, rows in weights.groupby("method"):
        draws[method] = [all_words.merge(rows, "left", [*keys, "label"])["weight"].to_numpy()]
    for group in [None, *all_words["group"].dropna().unique()]:
        mask = np.full(len(all_words), True) if group is None else all_words["group"] == group
        group_draws = {
            method: [np.where(is_visible, draw, np.nan)[mask] for draw in method_draws]
            for method, method_draws in draws.items()
        }
        scores = plausibility.score_rationales(all_words[mask], group_draws, top_k)
        if scores.empty:
            continue
        amounts = scores.melt(["id", "method"], ["auprc", "token_f1"], "metric", "amount")
        for table in plausibility.summarize_plausibility(scores), _compute_differences(amounts):
            yield table if group is None else table.assign(group=str(group))


def _compute_differences(amounts: pd.DataFrame) -> pd.DataFrame:
    """Return paired differences of each sentence's mean `amount`, for every pair of methods."""
    means = amounts.pivot_table("amount", "id", ["method", "metric"], sort=False)
    methods = sorted(amounts["method"].unique())  # `random` sorts last.
    differences = {pair: means[pair[0]] - means[pair[1]] for pair in combinations(methods, 2)}
    names = ["method", "reference", "metric"]
    return compute_ratio_intervals(pd.concat(differences, axis=1).rename_axis(columns=names))


def _tabulate_costs(results: dict[str, MethodResult], text_count: int) -> pd.DataFrame:
    """Return each method's cost a text. Evaluations that bypass the scorer are unknown (NaN)."""
    records = [
        (name, metric, total / text_count, text_count)
        for name, result in results.items()
        for metric, total in [
            ("evaluations", result.evaluation_count or np.nan),
            ("seconds", result.seconds),
        ]
    ]
    return pd.DataFrame(records, columns=["method", "metric", "value", "sentences"])


def _format_result(tables: list[pd.DataFrame], name_by_column: dict[str, str]) -> pd.DataFrame:
    """Join `tables`, restore the methods' names, and make (method, metric, n) a unique key."""
    table = pd.concat(tables, ignore_index=True).reindex(columns=COLUMNS)
    table = table.astype({"n": "Int64", "sentences": int, "reference": "str", "group": "str"})
    for column in ("method", "reference"):
        table[column] = table[column].map(lambda name: name_by_column.get(name, name)).astype("str")
    table["metric"] += (" (" + table["group"] + ")").fillna("")
    table["metric"] += (" − " + table["reference"]).fillna("")
    order = pd.DataFrame(
        {
            "is_difference": table["reference"].notna(),
            "metric": pd.factorize(table["metric"])[0],
            "method": table["method"].map(
                [*name_by_column.values(), *maelosd.CONTROL_METHODS].index
            ),
            "n": table["n"],
        }
    )
    return table.loc[order.sort_values(list(order)).index].reset_index(drop=True)

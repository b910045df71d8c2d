"""The report's part on errors: scores, slices, the words behind mistakes, and spelling."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from excode_utils.pipeline.reporting.results import RunResults, select_rows
from excode_utils.pipeline.reporting.wording import (
    MAX_NAMED_ITEMS,
    choose_phrase,
    format_count,
    format_estimate,
    format_list,
    format_share,
    quote_text,
    select_terms,
)
from excode_utils.report import Section

_build_section = partial(Section, part="errors")


def build_sections(results: RunResults) -> Iterator[Section]:
    """Yield the sections whose tables have rows."""
    yield from _build_score_sections(results)
    if len(table := results.get_table("slices")):
        yield _build_section(
            "Accuracy by slice",
            figure=results.get_figure("slices"),
            table=table,
            result=describe_slices(results),
            terms={
                "Slice": "The sentences that share a value of one of your columns, or a property"
                " of the text: negation, length, script or Code-Mixing Index.",
                "Significantly worse": "Less accurate than all other sentences by Fisher's exact"
                f" test, at 5% after Holm's correction for {format_count(len(table), 'slice')}.",
                "Primary": "In the table, a slice that is still worse without the sentences of the"
                " slices with stronger evidence. Only these are named above.",
                "Code-Mixing Index": "The percentage of words outside a sentence's main language.",
            },
        )
    yield from _build_mistake_sections(results)
    yield from _build_spelling_sections(results)
    yield from _build_calibration_sections(results)


def get_accuracy(results: RunResults) -> pd.Series | None:
    """Return the accuracy's row for the test split, or else the validation split, if labelled."""
    rows = select_rows(results.score_intervals, cohort="all", measure="accuracy")
    return rows.sort_values("split").iloc[0] if len(rows) else None


def compute_baseline_accuracies(results: RunResults, split: str) -> dict[str, float]:
    """Return the accuracy on `split` of its most frequent label, and of any fitted baseline."""
    labels = select_rows(results.predictions, split=split)["label"]
    baselines = {
        "always predicting the most frequent label": labels.value_counts(normalize=True).max()
    }
    if len(rows := select_rows(results.get_table("classifier"), model="tfidf", split=split)):
        baselines["a TF-IDF logistic regression"] = rows["accuracy"].item()
    return baselines


def describe_accuracy(results: RunResults, row: pd.Series) -> str:
    """State the accuracy of a row of `get_accuracy`, beside the baselines'."""
    baselines = compute_baseline_accuracies(results, row["split"])
    comparison = format_list(
        f"{format_share(value)} for {name}" for name, value in baselines.items()
    )
    return (
        f"Accuracy on {format_count(row['sentences'], row['split'] + ' sentence')} is"
        f" {format_estimate(row, '.0%')}, against {comparison}."
    )


def _describe_slice(row: pd.Series) -> str:
    conditions = {
        "negation": f"on sentences {row['slice']}",
        "length in words": f"on sentences of {row['slice']} words",
        "Code-Mixing Index": f"where the Code-Mixing Index is {row['slice']}",
    }
    condition = conditions.get(
        row["feature"], f"where {row['feature']} is {quote_text(row['slice'])}"
    )
    return (
        f"{format_share(row['value'])} {condition}"
        f" ({format_count(row['sentences'])}; {format_share(row['rest'])} on the rest)"
    )


def describe_slices(results: RunResults) -> str:
    """Name the primary slices, or say that there is none. The table `slices` must have rows."""
    table = results.get_table("slices")
    if len(primary := table[table["primary"]]):
        named = primary.nsmallest(MAX_NAMED_ITEMS, "p_value")
        text = (
            f"Accuracy falls to {format_list(_describe_slice(row) for _, row in named.iterrows())}."
        )
        if other_count := len(primary) - len(named):
            text += f" It is also low on {format_count(other_count, 'other slice')}."
        return text
    if table["value"].min() == 1 == table["rest"].min():
        return "The model makes no mistake on the labelled sentences."
    return (
        "No slice of the data is significantly worse than the rest. The lowest accuracy is"
        f" {_describe_slice(table.iloc[0])}, which may be chance."
    )


def _build_score_sections(results: RunResults) -> Iterator[Section]:
    scores, intervals = results.get_table("classifier"), results.score_intervals
    if (accuracy := get_accuracy(results)) is None:
        return
    row = select_rows(intervals, split=accuracy["split"], cohort="all", measure="macro_f1").iloc[0]
    text = f"Macro F1 is {format_estimate(row)}."
    unseen = select_rows(intervals, split=accuracy["split"], cohort="unseen", measure="accuracy")
    terms = {"Macro F1": "The mean over the classes of the harmonic mean of precision and recall."}
    if len(unseen) and (count := accuracy["sentences"] - unseen["sentences"].item()):
        text += (
            f" Without the {format_count(count)} that nearly repeat a training sentence (the"
            f" table's cohort “unseen”), accuracy is {format_estimate(unseen.iloc[0], '.0%')}."
        )
    else:
        intervals = select_rows(intervals, cohort="all")
    baselines = scores[scores["model"] != "classifier"].melt(["model", "split"], var_name="measure")
    table = intervals.assign(model="classifier")[["model", *intervals]]
    yield _build_section(
        "Scores",
        text,
        table=pd.concat([table, baselines.assign(cohort="all")], ignore_index=True).astype(
            {"sentences": "Int64"}
        ),
        result=describe_accuracy(results, accuracy),
        terms=terms | select_terms("95% interval"),
    )


def _build_calibration_sections(results: RunResults) -> Iterator[Section]:
    calibration = results.get_table("calibration")
    for _, row in select_rows(calibration, band="all").iterrows():
        verdict = choose_phrase(row, "overconfident", "underconfident", "not clearly miscalibrated")
        yield _build_section(
            "Calibration",
            table=calibration,
            result=f"The model is {verdict}: its confidence minus its accuracy is"
            f" {format_estimate(row, '+.2f')}.",
            terms={
                "Confidence": "The probability that the model gives its predicted class. The"
                " table has the difference in each band of confidence."
            },
        )


def _build_mistake_sections(results: RunResults) -> Iterator[Section]:
    labelled = results.predictions.dropna(subset="label")
    mistake_ids = labelled["id"][labelled["label"] != labelled["predicted"]]
    if len(table := results.get_table("error_words")):
        row, explained_count = table.iloc[0], mistake_ids.isin(results.weights["id"]).sum()
        text = (
            f"{explained_count:,} of the {format_count(len(mistake_ids), 'mistake')} are explained."
        )
        if explained_count < len(mistake_ids):
            text += " To explain the others, run again with the option -p error_limit all."
        yield _build_section(
            "Words behind the mistakes",
            text,
            results.get_figure("error_words"),
            table,
            result=f"{quote_text(row['word'])} pushes hardest towards a wrong class: towards"
            f" {row['predicted']}, in {format_count(row['errors'], 'explained mistake')}. The model"
            f" is wrong on {format_share(row['error_rate'])} of the"
            f" {format_count(row['texts'], 'labelled sentence')} with this word.",
            terms=select_terms("Weight"),
        )
    if len(table := results.get_table("error_pairs")):
        pairs = (
            f"{quote_text(row.word_1)} with {quote_text(row.word_2)}"
            f" (towards {row.predicted}, in {format_count(row.errors, 'mistake')})"
            for row in table.head(MAX_NAMED_ITEMS).itertuples()
        )
        yield _build_section(
            "Pairs behind the mistakes",
            table=table,
            result=f"The strongest interactions for a wrong class: {format_list(pairs)}.",
            terms={"Interaction": "What two words add together, beyond their separate effects."},
        )


def _build_spelling_sections(results: RunResults) -> Iterator[Section]:
    # Notebook 8 repeats notebook 6's test on more sentences, with the user's variants.
    rates, variants = map(results.get_table, ("respelling", "breakers"))
    if results.has_table("spelling_survival"):
        rates, variants = map(results.get_table, ("spelling_survival", "spelling_flips"))
    if rates.empty:
        return
    every, one = (
        select_rows(rates, survives=f"{name} respelling").iloc[0] for name in ("every", "one")
    )
    yield _build_section(
        "Robustness to spelling",
        f"A single respelling, chosen at random, leaves {format_estimate(one, '.0%')} unchanged.",
        table=rates,
        result=f"Of {format_count(every['sentences'], 'prediction')} tested,"
        f" {format_estimate(every, '.0%')} survive every respelling.",
        terms={
            "Respelling": "One word replaced by another spelling of it, such as “khrab” for"
            " “kharab” (bad), from the corpus, a dictionary or your own list."
        },
    )
    if len(variants) and len(flipping := variants[variants["flips"] > 0]):
        items = (
            f"{quote_text(row.variant)} for {quote_text(row.word)} ({row.flips:,} of {row.tried:,})"
            for row in flipping.head(MAX_NAMED_ITEMS).itertuples()
        )
        yield _build_section(
            "Spellings that change predictions",
            table=variants,
            result=f"Predictions change most often with {format_list(items)}.",
            terms={"Change": "In the table, the mean absolute change in the log-odds."},
        )

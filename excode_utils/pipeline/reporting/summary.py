"""The report's first screen: a few findings in plain sentences."""

from collections.abc import Iterator

import pandas as pd

from excode_utils.corpus.datasets import BUNDLED_NAMES
from excode_utils.pipeline.reporting import errors
from excode_utils.pipeline.reporting.checks import describe_checks, evaluate_checks
from excode_utils.pipeline.reporting.results import RunResults, select_rows
from excode_utils.pipeline.reporting.wording import (
    format_count,
    format_list,
    format_share,
    quote_text,
    select_leading_rows,
)
from excode_utils.pipeline.reporting.words import describe_shortcuts
from excode_utils.report import Finding
from excode_utils.report.sections import Status

MIN_GOOD_ACCURACY = 0.9  # for the lower end of the interval
MAX_NAMED_CLASSES = 5


def build_summary(results: RunResults) -> list[Finding]:
    """Return the findings that the saved tables support."""
    return list(_generate_findings(results))


def _generate_findings(results: RunResults) -> Iterator[Finding]:
    if results.config.data in BUNDLED_NAMES:
        yield Finding(
            "This is sample data",
            "These sentences are model-written and model-labelled. They demonstrate the method, and"
            " say nothing about the model's performance on real text.",
        )
    yield _summarize_accuracy(results)
    if len(slices := results.get_table("slices")):
        status: Status = "warning" if slices["primary"].any() else "neutral"
        yield Finding("Where it fails", errors.describe_slices(results), status, "errors")
    if text := _describe_top_words(results):
        yield Finding("Which words drive it", text, part="words")
    if results.has_table("shortcuts"):
        shortcuts = results.get_table("shortcuts")
        status = "warning" if shortcuts["likely"].any() else "neutral"
        yield Finding("Likely shortcuts", describe_shortcuts(shortcuts), status, "words")
    checks = evaluate_checks(results)
    outcomes = {check.badge for check in checks} - {"Not run"}
    status = "warning" if "Failed" in outcomes else "good" if outcomes == {"Passed"} else "neutral"
    yield Finding(
        "Can the explanations be trusted?", describe_checks(checks), status, "faithfulness"
    )


def _summarize_accuracy(results: RunResults) -> Finding:
    title = "How good the model is"
    if (row := errors.get_accuracy(results)) is None:
        shares = results.predictions["predicted"].value_counts(normalize=True)
        classes = format_list(
            f"{name} for {format_share(share)}"
            for name, share in shares.head(MAX_NAMED_CLASSES).items()
        )
        return Finding(
            title,
            f"The {format_count(len(results.predictions))} have no labels, so accuracy and errors"
            f" are unknown. The model predicts {classes}.",
            part="sentences",
        )
    text = errors.describe_accuracy(results, row)
    if row["low"] <= max(errors.compute_baseline_accuracies(results, row["split"]).values()):
        return Finding(
            title, f"{text} The model is not clearly better than that.", "warning", "errors"
        )
    return Finding(title, text, "good" if row["low"] >= MIN_GOOD_ACCURACY else "neutral", "errors")


def _list_words(table: pd.DataFrame, column: str) -> str:
    return format_list(map(quote_text, select_leading_rows(table, column)["word"].unique()))


def _describe_top_words(results: RunResults) -> str:
    clauses = [
        f"towards {label} by {words}"
        for label, rows in select_rows(results.ranking, method="shap").groupby("label", sort=False)
        if (words := _list_words(rows, "weight"))
    ]
    sentences = []
    if clauses:
        sentences.append(f"The model is pushed hardest {'; '.join(clauses[:MAX_NAMED_CLASSES])}.")
    if len(error_words := results.get_table("error_words")):
        words = _list_words(error_words, "total_weight")
        sentences.append(f"In its explained mistakes, the highest weight is on {words}.")
    return " ".join(sentences)

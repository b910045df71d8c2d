"""Pass-or-fail checks of the explanations, from the tables of the controls."""

from math import inf
from typing import Literal

import pandas as pd

from excode_utils.config import BUILTIN_METHODS
from excode_utils.evaluation.bootstrap import compute_ratio_intervals
from excode_utils.formatting import format_method_name
from excode_utils.pipeline.reporting.results import RunResults, select_rows
from excode_utils.pipeline.reporting.wording import (
    format_count,
    format_estimate,
    format_list,
    format_number,
    format_share,
)
from excode_utils.report import Finding
from excode_utils.report.sections import Status

MIN_SEED_CORRELATION = 0.8
MAX_RANDOMIZED_CORRELATION = 0.5
MIN_CUE_SHARE = 0.75

type Outcome = Literal["Passed", "Failed", "Inconclusive", "Not run"]
_STATUS_BY_OUTCOME: dict[Outcome, Status] = {"Passed": "good", "Failed": "warning"}


def _build_finding(title: str, outcome: Outcome, text: str) -> Finding:
    return Finding(f"{title}.", text, _STATUS_BY_OUTCOME.get(outcome, "neutral"), badge=outcome)


def _check_deletion(results: RunResults) -> tuple[Outcome, str]:
    outcomes = select_rows(results.get_table("deletions"), metric="sentence")
    if outcomes.empty:
        return "Not run", "Notebook 5 runs it."
    means = outcomes.pivot_table("signed", "id", "method")
    gains = compute_ratio_intervals(means[list(BUILTIN_METHODS)].sub(means["random"], axis=0))
    estimates = format_list(
        f"{format_estimate(row)} for {format_method_name(row['method'])}"
        for _, row in gains.iterrows()
    )
    text = (
        "Deleting the top words must lower the log-odds more than deleting random words does."
        f" The difference is {estimates}."
    )
    if (gains["low"] > 0).all():
        return "Passed", text
    return "Failed" if (gains["high"] <= 0).any() else "Inconclusive", text


def _check_correlation(
    results: RunResults, variant: str, requirement: str, bounds: tuple[float, float]
) -> tuple[Outcome, str]:
    rows = select_rows(results.get_table("agreement"), measure="rank correlation")
    if rows.empty:
        return "Not run", "Notebook 7 runs it."
    rows = rows[rows["pair"].isin([f"{method} {variant}" for method in BUILTIN_METHODS])]
    if rows.empty:
        return "Not run", "It needs access to the model's parameters."
    if rows["value"].isna().any():
        return "Inconclusive", "No sentence has weights that can be ranked."
    values = format_list(
        f"{format_number(row.value)} for {format_method_name(row.pair.split()[0])}"
        for row in rows.itertuples()
    )
    text = f"{requirement} It is {values}, on {format_count(rows['sentences'].max())}."
    return "Passed" if rows["value"].between(*bounds).all() else "Failed", text


def _check_planted_cue(results: RunResults) -> tuple[Outcome, str]:
    if not results.has_table("planted_cue"):
        return "Not run", "Notebook 7 runs it."
    if (table := results.get_table("planted_cue")).empty:
        return "Not run", "It needs a model that can be fine-tuned."
    shares: pd.Series = table.set_index("share of sentences where")["after"]
    text = "A copy of the model was trained so that a nonsense word decides the class."
    if (learned := shares["the model obeys the cue"]) < MIN_CUE_SHARE:
        return (
            "Inconclusive",
            f"{text} It obeys that word in {format_share(learned)} of the trials, too few to test.",
        )
    found = {method: shares[f"{method} ranks it first"] for method in BUILTIN_METHODS}
    values = format_list(
        f"{format_share(share)} for {format_method_name(name)}" for name, share in found.items()
    )
    text += (
        f" That word must rank first in at least {MIN_CUE_SHARE:.0%} of"
        f" {format_count(table['sentences'].iloc[0])}. The share is {values}."
    )
    return "Passed" if min(found.values()) >= MIN_CUE_SHARE else "Failed", text


def evaluate_checks(results: RunResults) -> list[Finding]:
    """Return a finding for each check; its badge is the outcome."""
    seed_requirement = (
        "The rank correlation between the weights under two seeds must be at least"
        f" {MIN_SEED_CORRELATION}."
    )
    model_requirement = (
        "The rank correlation with the weights of a model with shuffled parameters must be at most"
        f" {MAX_RANDOMIZED_CORRELATION}."
    )
    checks = {
        "Better than random deletion": _check_deletion(results),
        "Stable across seeds": _check_correlation(
            results, "reseeded", seed_requirement, (MIN_SEED_CORRELATION, inf)
        ),
        "Specific to the model": _check_correlation(
            results, "randomised", model_requirement, (-inf, MAX_RANDOMIZED_CORRELATION)
        ),
        "Able to find a planted cue": _check_planted_cue(results),
    }
    return [_build_finding(title, *check) for title, check in checks.items()]


def describe_checks(checks: list[Finding]) -> str:
    """Count the checks by outcome, and name them."""
    names: dict[str, list[str]] = {"Failed": [], "Passed": [], "Inconclusive": [], "Not run": []}
    for check in checks:
        names[check.badge].append(check.title.lower().removesuffix("."))
    parts = [f"{outcome}: {'; '.join(titles)}." for outcome, titles in names.items() if titles]
    if run_count := len(checks) - len(names["Not run"]):
        total = format_count(run_count, "check")
        parts.insert(0, f"LIME and SHAP passed {len(names['Passed'])} of {total}.")
    return " ".join(parts)

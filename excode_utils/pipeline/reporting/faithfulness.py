"""The report's part on faithfulness: the checks, and the controls behind them."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from excode_utils.config import BUILTIN_METHODS
from excode_utils.formatting import format_method_name
from excode_utils.pipeline.reporting.checks import describe_checks, evaluate_checks
from excode_utils.pipeline.reporting.results import RunResults, select_rows
from excode_utils.pipeline.reporting.wording import (
    describe_missing_interval,
    format_count,
    format_estimate,
    format_list,
    format_number,
    format_share,
    select_terms,
)
from excode_utils.report import Section

_build_section = partial(Section, part="faithfulness")
_BASELINE_TERMS = {
    "leave-one-out": "A word's weight is the effect of deleting it alone.",
    "integrated-gradients": "Weights from the model's gradients, without deleting anything.",
}


def _list_estimates(rows: pd.DataFrame) -> str:
    """List LIME's and SHAP's estimates. A reason for having no intervals is given once."""
    rows = rows[rows["method"].isin(BUILTIN_METHODS)]
    has_intervals = rows["low"].notna().any()
    text = format_list(
        f"{format_estimate(row) if has_intervals else format_number(row['value'])} for"
        f" {format_method_name(row['method'])}"
        for _, row in rows.iterrows()
    )
    return text if has_intervals else f"{text} ({describe_missing_interval(rows.iloc[0])})"


def build_sections(results: RunResults) -> Iterator[Section]:
    """Yield the checks, and the sections whose tables have rows."""
    checks, planted_cue = evaluate_checks(results), results.get_table("planted_cue")
    yield _build_section(
        "Checks",
        result=describe_checks(checks),
        findings=checks,
        terms={
            "Rank correlation": "Spearman's: 1 if two sets of weights order a sentence's words"
            " alike, and 0 if the orders are unrelated."
        }
        | select_terms("Log-odds"),
    )
    scores, curves = map(results.get_table, ("ceiling", "ceiling_curves"))
    if len(scores) and scores["value"].notna().any():
        table = pd.concat([scores.assign(metric="normalized"), curves], ignore_index=True)
        columns = ["metric", "method", "n", "value", "low", "high", "sentences"]
        yield _build_section(
            "Between random deletion and the upper bound",
            figure=results.get_figure("ceiling"),
            table=table.reindex(columns=columns).astype({"n": "Int64"}),
            result="On a scale from random deletion (0) to the best deletion found (1), the score"
            f" is {_list_estimates(scores)}.",
            terms=select_terms("MAELOSD")
            | {"Ceiling": "The upper bound: the n words whose deletion moves the log-odds most."}
            | {
                name: text
                for name, text in _BASELINE_TERMS.items()
                if name in set(scores["method"])
            },
        )
    if len(table := results.get_table("faithfulness")):
        flips = select_rows(table, measure="flip rate").set_index("method")
        rates = flips["value"].map(format_share)
        yield _build_section(
            "Other measures of faithfulness",
            figure=results.get_figure("faithfulness"),
            table=table,
            result=f"On {format_count(flips['sentences'].max())}, deleting the top words changes"
            f" {rates['lime']} of the predictions for LIME and {rates['shap']} for SHAP, against"
            f" {rates['random']} for random words.",
            terms={
                "Signed change": "The fall in the log-odds when the top words are deleted.",
                "Flip rate": "The share of predictions that this changes.",
                "Comprehensiveness": "The fall in probability when the top words are deleted.",
                "Sufficiency": "The fall when only they are kept. Only here is lower better.",
            },
        )
    if len(pair := select_rows(table := results.get_table("agreement"), pair="lime and shap")):
        values = pair.set_index("measure")["value"]
        yield _build_section(
            "Agreement",
            figure=results.get_figure("agreement"),
            table=table,
            result=f"LIME and SHAP pick the same top word in"
            f" {format_share(values['same top word'])}"
            f" of {format_count(pair['sentences'].max())}, and their mean rank correlation is"
            f" {format_number(values['rank correlation'])}.",
            terms={"Reseeded": "A method against itself with another seed; it should be near 1."}
            | (
                {
                    "Randomised": "Against itself on a model with shuffled parameters;"
                    " it should be near 0."
                }
                if table["pair"].str.endswith("randomised").any()
                else {}
            ),
        )
    if len(planted_cue):
        before, after = planted_cue.iloc[0][["before", "after"]].map(format_share)
        yield _build_section(
            "A planted cue",
            table=planted_cue,
            result=f"After training on the cue, a copy of the model obeys it in {after} of"
            f" {format_count(planted_cue['sentences'].iloc[0])}, against {before} before.",
            terms={
                "Cue": "A nonsense word that always means one class. The table shows how often"
                " each method ranks it first."
            },
        )
    table = results.get_table("global_fidelity")
    if len(held_out := select_rows(table, measure="held-out")) and held_out["value"].notna().any():
        yield _build_section(
            "Do the top words carry over to new sentences?",
            figure=results.get_figure("global_fidelity"),
            table=table,
            result="On a scale from random deletion (0) to a sentence's own explanation (1), the"
            f" mean weights from other sentences score {_list_estimates(held_out)}.",
            terms={
                "Held-out": "Words are ranked by their mean weight in other sentences.",
                "In-sample": "By their mean weight in the same sentences, which is optimistic.",
                "Coverage": "The share of words that occur in the other sentences.",
            },
        )
    if results.notes:
        yield _build_section("Skipped controls", "\n\n".join(results.notes))

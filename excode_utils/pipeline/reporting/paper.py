"""The report's part on the paper: its claims and its figure, on this run's data and model."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import pandas as pd

from excode_utils.evaluation.claims import MIN_VERDICT_SENTENCES
from excode_utils.formatting import format_method_name
from excode_utils.pipeline.reporting.results import RunResults, select_rows
from excode_utils.pipeline.reporting.wording import (
    choose_phrase,
    format_count,
    format_estimate,
    format_list,
    format_number,
    select_terms,
)
from excode_utils.report import Finding, Section
from excode_utils.report.sections import Status

# By the `measure` of `evaluate_claims`: the claim in words, and the ratio that tests it.
CLAIMS = {
    "LIME / SHAP, Sentence": (
        "LIME explains single sentences better than SHAP",
        "LIME's MAELOSD-Sentence to SHAP's",
    ),
    "SHAP / LIME, Model": (
        "SHAP explains the whole model better than LIME",
        "SHAP's MAELOSD-Model to LIME's",
    ),
    "SHAP / LIME, Vocabulary": (
        "SHAP does so also when the vocabulary's top words are deleted",
        "SHAP's MAELOSD-Vocabulary to LIME's",
    ),
    "flips, top words / a guess": (
        "Predictions become random once three top words are deleted",
        "their flip rate to that of a guess",
    ),
    "flips, any words / top words": (
        "They do so because the sentences become too short",
        "the flip rate for random words to that for top words",
    ),
    "change per word, n = 5 / n = 1": (
        "The effect of deleting code-mixed words grows in proportion to their number",
        "the change per word at five words to that at one",
    ),
    "the same, with five to delete": (
        "It does so in sentences that have five code-mixed words",
        "the change per word at five words to that at one",
    ),
    "code-mixed / English": (
        "Code-mixed words matter about as much as English words",
        "the effect of deleting code-mixed words to that of English ones",
    ),
    "global SHAP / local LIME": (
        "Among code-mixed words, global SHAP finds less than local LIME",
        "global SHAP's MAELOSD to local LIME's",
    ),
    "global LIME / local SHAP": (
        "As a control, the same is true with the two methods swapped",
        "global LIME's MAELOSD to local SHAP's",
    ),
}
METRIC_TERMS = {
    "Sentence": "Words are ranked by their weight in that sentence.",
    "Model": "Words are ranked by their mean weight over all sentences.",
    "CodeMixed": "Only code-mixed words are deleted. The global methods use the mean weights.",
    "Vocabulary": "The top n words of the whole vocabulary are deleted, wherever they occur.",
}
_STATUS_BY_VERDICT: dict[str, Status] = {"holds": "good", "fails": "warning"}
_build_section = partial(Section, part="paper")


def _select_metric_terms(*names: str) -> dict[str, str]:
    return {name: METRIC_TERMS[name] for name in names}


def _describe_claim(row: pd.Series) -> Finding:
    claim, ratio = CLAIMS.get(row["measure"], (row["measure"], "the two means"))
    low, high = row["claimed_low"], row["claimed_high"]
    expected = (
        f"above {low:g}"
        if high == float("inf")
        else f"below {high:g}"
        if low < 0
        else f"{low:g} to {high:g}"
    )
    text = f"The ratio of {ratio} should be {expected}, and is {format_estimate(row)}."
    if row["sentences"] == 0:
        text = "No sentence can test this."
    elif row["sentences"] < MIN_VERDICT_SENTENCES and pd.notna(row["low"]):
        text += (
            f" A verdict needs {MIN_VERDICT_SENTENCES} sentences, and there are {row['sentences']}."
        )
    status = _STATUS_BY_VERDICT.get(row["verdict"], "neutral")
    return Finding(f"{row['claim']}. {claim}.", text, status, badge=row["verdict"].capitalize())


def _build_claims_section(results: RunResults, table: pd.DataFrame) -> Section:
    main = select_rows(table, choice=table["choice"].iloc[0])
    verdicts = (
        f"{count} {verdict if count == 1 else verdict.removesuffix('s')}"
        for verdict, count in Counter(main["verdict"]).most_common()
    )
    return _build_section(
        "The paper's claims",
        figure=results.get_figure("claims"),
        table=table,
        result=f"Of {len(main)} tests of the paper's {main['claim'].nunique()} claims on this data"
        f" and model, {format_list(verdicts)}.",
        findings=[_describe_claim(row) for _, row in main.iterrows()],
        terms={
            "Holds, fails": "The whole 95% interval is inside, or outside, the claimed range.",
            "Choice": "The figure repeats each test under other readings of the paper's method.",
        }
        | select_terms("MAELOSD"),
    )


def _describe_curves(curves: pd.DataFrame, metric: str) -> str:
    """State each method's MAELOSD, averaged over n, beside that of random deletion."""
    means = select_rows(curves, metric=metric).groupby("method")["value"].mean().map(format_number)
    methods = format_list(
        f"{means.get(name, 'undefined')} for {format_method_name(name)}"
        for name in ("lime", "shap")
    )
    return f"{methods}, against {means.get('random', 'undefined')} for random words"


def _build_figure1_sections(results: RunResults, table: pd.DataFrame) -> Iterator[Section]:
    splits = sorted(set(table["split"]))
    terms = select_terms("MAELOSD", "Log-odds") | _select_metric_terms(
        "Sentence", "Model", "CodeMixed"
    )
    for split, name in zip(splits, ["figure1", "figure1_validation"], strict=False):
        rows = select_rows(table, split=split)
        curves = select_rows(rows, cohort="all")
        yield _build_section(
            "Figure 1" if name == "figure1" else f"Figure 1 on the {split} split",
            figure=results.get_figure(name),
            table=rows,
            result=f"On {format_count(curves['sentences'].max(), f'{split} sentence')}, deleting a"
            " sentence's top one to five words moves the log-odds on average by"
            f" {_describe_curves(curves, 'sentence')}.",
            terms=terms,
        )
    curves = select_rows(table, split=splits[0], cohort="all")
    yield _build_section(
        "Two readings of MAELOSD-Model",
        figure=results.get_figure("figure1_readings"),
        table=curves[curves["metric"].isin(["model", "vocabulary"])],
        result=f"The mean is {_describe_curves(curves, 'model')}, under the Model reading. Under"
        f" the Vocabulary reading it is {_describe_curves(curves, 'vocabulary')}.",
        terms=_select_metric_terms("Model", "Vocabulary"),
    )
    if len(
        tagged := select_rows(results.get_table("maelosd_our_tags"), split=splits[0], cohort="all")
    ):
        yield _build_section(
            "Figure 1(c) under two taggers",
            figure=results.get_figure("figure1_tags"),
            table=pd.concat([select_rows(curves, metric="codemixed"), tagged], ignore_index=True),
            result=f"With the GloVe rule the mean is {_describe_curves(curves, 'codemixed')}. With"
            f" language tags it is {_describe_curves(tagged, 'ours')}.",
            terms={"GloVe rule": "The paper's: a word is code-mixed if GloVe 6B does not list it."},
        )


def build_sections(results: RunResults) -> Iterator[Section]:
    """Yield the sections whose tables have rows."""
    if len(table := results.get_table("claims")):
        yield _build_claims_section(results, table)
    if len(table := results.get_table("maelosd")):
        yield from _build_figure1_sections(results, table)
    table = results.get_table("paired")
    for _, row in select_rows(table, metric="sentence", n="all").iterrows():
        verdict = choose_phrase(
            row, "LIME is ahead of SHAP", "SHAP is ahead of LIME", "Neither method is clearly ahead"
        )
        yield _build_section(
            "LIME against SHAP",
            figure=results.get_figure("paired"),
            table=table,
            result=f"{verdict}: on the same sentences, LIME's MAELOSD-Sentence minus SHAP's is"
            f" {format_estimate(row, '+.2f')}.",
            terms=select_terms("MAELOSD") | {"all": "The mean over n = 1 to 5."},
        )
    table = results.get_table("matched_deletion")
    for _, row in select_rows(table, method="shap", language="mixed − english", n=1).iterrows():
        verdict = choose_phrase(
            row,
            "Code-mixed words matter more",
            "English words matter more",
            "Neither language clearly matters more",
        )
        yield _build_section(
            "Code-mixed against English words",
            "Each language loses its top n words, out of equally many, in the same sentences.",
            results.get_figure("matched_deletion"),
            table,
            result=f"{verdict}: for SHAP's top word, code-mixed MAELOSD minus English MAELOSD is"
            f" {format_estimate(row, '+.2f')}.",
            terms=select_terms("Code-mixed word", "MAELOSD"),
        )
    table = results.get_table("mixing_index")
    if len(bands := select_rows(table, measure="SHAP MAELOSD")) > 1:
        first, last = bands.iloc[0], bands.iloc[-1]
        yield _build_section(
            "By Code-Mixing Index",
            figure=results.get_figure("mixing_index"),
            table=table,
            result=f"SHAP's MAELOSD is {format_estimate(first)} in the least mixed band, and"
            f" {format_estimate(last)} in the most mixed.",
            terms={
                "Band": "A range of the Code-Mixing Index, the percentage of words outside a"
                " sentence's main language."
            }
            | select_terms("MAELOSD"),
        )

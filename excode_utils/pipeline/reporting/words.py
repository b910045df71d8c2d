"""The report's part on words: shortcuts, and the weight of each language."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from excode_utils.evaluation.interactions import NEGLIGIBLE_STRENGTH
from excode_utils.evaluation.shortcuts import MIN_SHORTCUT_SHARE, MIN_SHORTCUT_TEXTS
from excode_utils.pipeline.reporting.results import RunResults, select_rows
from excode_utils.pipeline.reporting.wording import (
    choose_phrase,
    format_count,
    format_estimate,
    format_list,
    format_share,
    quote_text,
    select_leading_rows,
    select_terms,
)
from excode_utils.report import Section

_build_section = partial(Section, part="words")


def describe_shortcuts(table: pd.DataFrame) -> str:
    """Name the likely shortcuts in a result of `find_shortcuts`, or say that there is none."""
    if (likely := table[table["likely"].astype(bool)]).empty:
        return (
            "No name or other word without sentiment drives the predictions, among the words in at"
            f" least {MIN_SHORTCUT_TEXTS} explained sentences."
        )
    named = select_leading_rows(likely, "weight")
    items = (
        f"{quote_text(row.word)} (towards {row.label}: {format_share(row.share)} of the weight in"
        f" {row.texts:,} sentences)"
        for row in named.itertuples()
    )
    subject = "a word that seems" if len(named) == 1 else "words that seem"
    text = f"The model relies on {subject} to carry no sentiment: {format_list(items)}."
    if other_count := len(likely) - len(named):
        text += f" It has {format_count(other_count, 'weaker shortcut')} too."
    return text


def build_sections(results: RunResults) -> Iterator[Section]:
    """Yield the sections whose tables have rows."""
    if len(table := results.get_table("shortcuts")):
        yield _build_section(
            "Shortcuts",
            "This is a heuristic: a rare sentiment word can be taken for a name. Search for the"
            " word under Sentences before you act on it.",
            results.get_figure("shortcuts"),
            table,
            result=describe_shortcuts(table),
            terms={
                "Shortcut": "A word that the model has tied to a class although it says nothing"
                " about the label, such as a product's name.",
                "Likely": f"The word has at least {MIN_SHORTCUT_SHARE:.0%} of a sentence's weight,"
                " and is a name or is not supported by the true labels.",
            },
        )
    yield from _build_interaction_sections(results)
    yield from _build_share_sections(results)


def _build_interaction_sections(results: RunResults) -> Iterator[Section]:
    table = results.get_table("negation")
    if len(table) and table["value"].abs().max() > NEGLIGIBLE_STRENGTH:
        phrases, difference = table.iloc[:-1], table.iloc[-1]
        yield _build_section(
            "Negation in two languages",
            "Four phrases that mean “not good” were put into the same model-written sentences,"
            " which are not from your data.",
            results.get_figure("negation"),
            table,
            result=f"The negator clearly works against “good” in {(phrases['high'] < 0).sum()} of"
            f" {len(phrases)} phrases. When the two words are in different languages, their"
            f" interaction changes by {format_estimate(difference, '+.2f')}.",
            terms={
                "Interaction": "What two words add together to the positive class, beyond their"
                " separate effects. It is below 0 if the model handles the negation.",
                "accha, nahi": "Hindi for “good” and “not”.",
            },
        )
    table = results.get_table("switch_interactions")
    if len(table) and len(rows := table.dropna(subset="value")):
        row = rows.iloc[-1]
        yield _build_section(
            "Interactions across a language switch",
            figure=results.get_figure("switch_interactions"),
            table=table,
            result=f"With controls for {row['controls']}, the ratio of interactions across a"
            f" switch to those within one language is {format_estimate(row)}.",
            terms={
                "Ratio": "1 means that two words interact as strongly in different languages as"
                " in the same one.",
                "Controls": "What is held equal between the pairs that are compared.",
            },
        )


def _build_share_sections(results: RunResults) -> Iterator[Section]:
    for name, title, group, subject, terms in [
        (
            "language_shares",
            "Weight by language",
            "mixed",
            "Code-mixed words",
            select_terms("Code-mixed word"),
        ),
        (
            "switch_points",
            "Weight at switch points",
            "switch point",
            "Switch points",
            {"Switch point": "A word whose language differs from that of the word before it."},
        ),
    ]:
        table = results.get_table(name)
        rows = select_rows(table, group=group)
        if len(rows) and pd.notna((shares := rows.set_index("share")).loc["shap", "value"]):
            excess = shares.loc["shap excess"]
            verdict = choose_phrase(
                excess, "more than", "less than", "not clearly more or less than"
            )
            yield _build_section(
                title,
                f"The difference between the two shares is {format_estimate(excess, '+.2f')}.",
                results.get_figure(name),
                table,
                result=f"{subject} carry {format_share(shares.loc['shap', 'value'])} of the SHAP"
                f" weight, {verdict} their"
                f" {format_share(shares.loc['words', 'value'])} of the words.",
                terms=terms
                | {
                    "Share": "The part of a sentence's words, or of its absolute weight, averaged"
                    " over the sentences. The excess is the second minus the first.",
                    "Other": "Words of no language: punctuation, numbers, emoji and handles.",
                },
            )

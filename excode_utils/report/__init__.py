"""The report: one offline HTML page with a summary, results and a sentence browser."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import pandas as pd

from excode_utils.atomic_io import write_atomically
from excode_utils.formatting import format_signed
from excode_utils.report import content
from excode_utils.report.alignment import align_ids, normalize_sentences
from excode_utils.report.records import build_browser_data, build_explanation_records
from excode_utils.report.sections import PART_TITLES, STATUS_LABELS, Finding, Section

__all__ = ["Finding", "Section", "write_report"]


def write_report(
    path: str | Path,
    *,
    title: str,
    sentences: pd.DataFrame,
    weights: pd.DataFrame,
    facts: Mapping[str, object] | None = None,
    sections: Sequence[Section] = (),
    ranking: pd.DataFrame | None = None,
    summary: Sequence[Finding] = (),
    interactions: pd.DataFrame | None = None,
    model_name: str = "",
    scale: str = "",
) -> None:
    """Write the report to `path`, atomically.

    Args:
        path: The HTML file to write.
        title: The page's heading.
        sentences: A row per text, explained or not: `text`, and optionally `id`, `source_id`,
            `split`, `label`, `predicted` and `confidence`. Other columns become filters.
        weights: A result of `explain`. Its `id` is a sentence's `id` or row number.
        facts: Names and values to list under the summary.
        sections: Further results, in order within each part.
        ranking: Mean word weights, with columns `method, label, word, weight, count`.
        summary: The findings for the first screen.
        interactions: A result of `explain_interactions`, with ids as in `weights`.
        model_name: The model that was explained.
        scale: The unit of the weights: "probability" or "log-odds".

    Raises:
        InputError: Ids repeat, the explained words do not match the texts, a weight is not
            finite, or a figure cannot be read. An existing file is left unchanged.
    """
    sentences = normalize_sentences(sentences)
    weights = align_ids(weights, sentences)
    if interactions is not None:
        interactions = align_ids(interactions, sentences)
    data = build_browser_data(sentences, build_explanation_records(weights, interactions))
    confusion = content.build_confusion_matrix(data["sentences"])
    top_words, top_pairs = content.build_top_words(ranking), content.build_top_pairs(interactions)
    section_records = content.build_sections(sections)

    generated = {"errors": confusion, "words": top_words or top_pairs, "sentences": True}
    parts = {}
    for part, part_title in [*PART_TITLES.items(), (None, "More results")]:
        members = [record for record in section_records if record["part"] == part]
        if members or generated.get(part or ""):
            parts[part or "more"] = {"title": part_title, "sections": members}

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("excode_utils", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters["signed"] = lambda weight: format_signed(weight, 3).replace("-", "−")
    environment.globals |= {"link": content.build_filter_link, "status_labels": STATUS_LABELS}
    page = environment.get_template("report.html").render(
        title=title,
        model_name=model_name,
        scale=scale,
        facts=facts or {},
        summary=summary,
        parts=parts,
        confusion=confusion,
        top_words=top_words,
        top_pairs=top_pairs,
        data=data,
        explained_count=sum("explanation" in record for record in data["sentences"]),
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")

"""The figures and the report of a run, built from its saved tables."""

from excode_utils.formatting import drop_negligible_pairs
from excode_utils.pipeline.record import REPORT_FILE
from excode_utils.pipeline.reporting import errors, faithfulness, paper, words
from excode_utils.pipeline.reporting.figures import save_figures
from excode_utils.pipeline.reporting.results import RunResults
from excode_utils.pipeline.reporting.summary import build_summary
from excode_utils.pipeline.reporting.wording import format_caption, format_model_name
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.report import Section, write_report

__all__ = ["format_caption", "save_figures", "write_run_report"]


def _collect_sections(results: RunResults) -> list[Section]:
    sections = [
        section
        for module in (errors, words, faithfulness, paper)
        for section in module.build_sections(results)
    ]
    # An aggregate that an edited notebook saves gets a section under its own name.
    return sections + [
        Section(name.replace("_", " ").capitalize(), table=results.get_table(name))
        for name in results.list_unused_aggregates()
    ]


def write_run_report(run: RunDirectory) -> None:
    """Write `report.html` from everything that the run has saved so far."""
    results = RunResults(run)
    config = results.config
    fact_names = ("tagger", "seed", "tolerance", "precision")
    write_report(
        run.path / REPORT_FILE,
        title=f"ExCode-Mixed: {format_caption(config)}",
        sentences=results.predictions,
        weights=results.weights,
        interactions=drop_negligible_pairs(results.interactions),
        facts={"sentences in the random sample": len(results.sample)}
        | {name: getattr(config, name) for name in fact_names},
        summary=build_summary(results),
        sections=_collect_sections(results),
        ranking=results.ranking,
        model_name=format_model_name(config.model),
        scale=config.scale,
    )

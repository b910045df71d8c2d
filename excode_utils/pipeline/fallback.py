"""The study that a notebook uses if the earlier notebooks have not been run.

It has the bundled sample and `hinglish-minilm`, in a run directory of its own beside `out`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from excode_utils.config import DEFAULT_MODEL, AttributionConfig, DataConfig, StudyConfig
from excode_utils.errors import InputError
from excode_utils.pipeline import attribution_step, data_step, model_step
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.steps import (
    ATTRIBUTION_STEPS,
    DATA_STEP,
    MAELOSD_STEP,
    MODEL_STEP,
    get_lineage,
)

if TYPE_CHECKING:
    from excode_utils.inference.cache import ResultCache
    from excode_utils.inference.scorer import Scorer

DIRECTORY_SUFFIX = "-fallback"
FALLBACK_CONFIG = StudyConfig(model=DEFAULT_MODEL)


def select_run(out: str, step: str) -> RunDirectory:
    """Return the run directory for `step`: `out`, or else the fallback, with its model ready.

    A kernel of `excode run` always gets `out`. So does the model step, whose purpose is to put a
    model there; if `out` has no data, it gets the sample.
    """
    run = RunDirectory(out)
    record = run.read_record()
    missing_steps = [name for name in get_lineage(step)[:-1] if not record.is_done(name)]
    if run.is_managed or not missing_steps:
        return run
    cause = f"{out} has no results from {missing_steps[0]}.ipynb"
    if step == MODEL_STEP:
        if DATA_STEP not in record.steps:
            print(f"{cause}, so this notebook uses the bundled sample.")
            _complete_data_step(run.path)
        return run

    path = run.path.with_name(run.path.name + DIRECTORY_SUFFIX)
    _check_is_fallback(path)
    print(
        f"{cause}, so this notebook uses the bundled sample\nand the ready model"
        f" {FALLBACK_CONFIG.model}. Its results go to {path.name}, beside that directory."
    )
    if not RunDirectory(path).read_record().is_done(DATA_STEP):
        _complete_data_step(path)
    _complete_model_step(path)
    return RunDirectory(path)


def _check_is_fallback(path: Path) -> None:
    """Raise `InputError` if `path` holds a study of other data or of another model."""
    expected = {"data": FALLBACK_CONFIG.data, "model": FALLBACK_CONFIG.model}
    for step in RunDirectory(path).read_record().steps.values():
        if any(step.parameters.get(name, value) != value for name, value in expected.items()):
            raise InputError(
                f"{path} holds another study: run the earlier notebooks, or choose another `out`."
            )


def _complete_data_step(path: Path) -> None:
    run, config = RunDirectory(path), DataConfig.select_from(dict(FALLBACK_CONFIG))
    corpus = data_step.read_corpus(config)
    data_step.save_corpus(run, config, corpus, data_step.tag_corpus(corpus, config))
    run.finish_step()


def _complete_model_step(path: Path) -> None:
    """Copy the model and save its predictions. Results of an earlier version are archived."""
    from excode_utils.corpus.labels import match_labels
    from excode_utils.evaluation import classifier

    run = RunDirectory(path)
    model_step.run_finetuning_step(run, model_step.begin_model_step(run, FALLBACK_CONFIG))
    if not run.read_record().is_done(MODEL_STEP):
        scorer = model_step.load_scorer(run)
        corpus = match_labels(run.load_table("corpus"), scorer.classes, FALLBACK_CONFIG.label_map)
        predictions = classifier.predict_rows(scorer, corpus[corpus["split"] != "train"])
        run.save_table("predictions", predictions)
        run.save_table("classifier", classifier.score_classifiers({"classifier": predictions}))
        run.finish_step()


def get_attribution_config(run: RunDirectory) -> AttributionConfig:
    """Return the parameters of the first attribution step that has begun, or the defaults."""
    steps = run.read_record().steps
    recorded = (steps[name].parameters for name in ATTRIBUTION_STEPS.values() if name in steps)
    return AttributionConfig.select_from(next(recorded, {}))


def complete_dependencies(path: Path, step: str, scorer: Scorer, cache: ResultCache) -> None:
    """Compute the weights and the deletions that `step` reads, where the fallback lacks them."""
    run, dependencies = RunDirectory(path), get_lineage(step)[:-1]
    for method, name in ATTRIBUTION_STEPS.items():
        if name in dependencies and not run.read_record().is_done(name):
            run.begin_step(name, get_attribution_config(run))
            attribution_step.run_attribution_step(run, scorer, cache, method)
            run.finish_step()
    if MAELOSD_STEP in dependencies and not run.read_record().is_done(MAELOSD_STEP):
        _complete_maelosd_step(run, scorer, cache)


def _complete_maelosd_step(run: RunDirectory, scorer: Scorer, cache: ResultCache) -> None:
    from excode_utils.evaluation import maelosd
    from excode_utils.evaluation.deletion import delete_ranked_words
    from excode_utils.pipeline import reporting

    run.begin_step(MAELOSD_STEP, FALLBACK_CONFIG)
    sentences, weights = attribution_step.load_attributions(run)
    words = maelosd.build_word_table(scorer, sentences, weights).merge(run.load_table("languages"))
    ranks = maelosd.compute_paper_ranks(words, weights, words["codemixed"], FALLBACK_CONFIG.seed)
    outcomes = delete_ranked_words(scorer, words, ranks, cache)
    run.save_table("deletions", outcomes)
    run.save_table("maelosd", maelosd.summarize_outcomes(outcomes))
    reporting.save_figures(run)
    run.finish_step()

"""The notebooks' helper for run management: parameters, stored results and the report."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from excode_utils.config import (
    AttributionConfig,
    ExplanationConfig,
    Scale,
    SessionConfig,
    StudyConfig,
    TrainingConfig,
)
from excode_utils.errors import InputError
from excode_utils.pipeline import (
    attribution_step,
    checks,
    data_step,
    error_step,
    fallback,
    model_step,
)
from excode_utils.pipeline.parameters import check_example_texts, check_injected_parameters
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.steps import (
    DATA_STEP,
    MODEL_STEP,
    STEPS,
    writes_report,
)

if TYPE_CHECKING:
    from excode_utils.inference.cache import ResultCache
    from excode_utils.inference.scorer import Scorer
    from excode_utils.tokenization import Sentence


def open_study(step: str, parameters: Mapping[str, object]) -> Study:
    """Validate a notebook's parameters, and begin its step in the run directory `out`.

    If `out` lacks an earlier notebook's results, a notice is printed and the step uses the bundled
    sample and `hinglish-minilm` in the directory `<out>-fallback`; see docs/teaching.md.

    Args:
        step: The notebook's name, such as "03_lime".
        parameters: The notebook's `globals()`. An absent parameter takes its default.

    Raises:
        InputError: A parameter is invalid or unknown.
    """
    from IPython import get_ipython

    if step not in STEPS:
        raise InputError(f"There is no step {step!r}; there are {', '.join(STEPS)}.")
    if shell := get_ipython():
        check_injected_parameters(shell.history_manager.input_hist_parsed)
        pd.options.display.float_format = "{:z.3f}".format
        pd.options.display.max_colwidth, pd.options.display.width = 90, 200
    config_type = STEPS[step].config_type
    session, step_config = (
        SessionConfig.select_from(parameters),
        config_type.select_from(parameters),
    )
    if config_type is AttributionConfig:
        check_example_texts(session)

    run, dependencies = fallback.select_run(session.out, step), STEPS[step].dependencies
    is_fallback = run.path != RunDirectory(session.out).path
    if is_fallback:
        inherited = dict(run.get_config(MODEL_STEP)) | dict(fallback.get_attribution_config(run))
    else:
        run.require_steps(*dependencies)
        inherited = dict(run.get_config(dependencies[-1])) if dependencies else {}
    config = StudyConfig(**inherited | dict(session) | dict(step_config))
    return Study(run, step, config, is_fallback)


class Study:
    """One notebook's view of a run directory; see `open_study`. Every method can be repeated.

    Attributes:
        config: The notebook's parameters, with those of the notebooks that it depends on.
    """

    def __init__(
        self, run: RunDirectory, step: str, config: StudyConfig, is_fallback: bool = False
    ) -> None:
        self._directory, self._step, self.config = run, step, config
        # The fallback's weights are slow, so they are computed when a cell first needs them.
        self._is_deferred = is_fallback
        self._training_plan = model_step.TrainingPlan()
        if step == MODEL_STEP:
            self._training_plan = model_step.begin_model_step(run, config)
        elif step != DATA_STEP and not is_fallback:  # The data step begins in `save_corpus`.
            run.begin_step(step, config)

    @property
    def _run(self) -> RunDirectory:
        """The run directory, with the results of every step that this one depends on."""
        if self._is_deferred:
            path = self._directory.path
            fallback.complete_dependencies(path, self._step, self.scorer, self.cache)
            self._directory.begin_step(self._step, self.config)
            self._is_deferred = False
        return self._directory

    @cached_property
    def scorer(self) -> Scorer:
        """The run's classifier."""
        return model_step.load_scorer(self._directory)

    @cached_property
    def cache(self) -> ResultCache:
        """The run's cache of per-sentence results, which makes long cells resumable."""
        from excode_utils.pipeline.shards import ShardedCache

        directory = Path(self.config.shards).expanduser() if self.config.shards else None
        path, rows = self._directory.path / "cache.sqlite", self._directory.load_table("corpus")
        return ShardedCache(path, self.config.cluster, directory, rows)

    def load(self, name: str, source_columns: bool = False) -> pd.DataFrame:
        """Return a saved table, with the other columns of the user's file if `source_columns`."""
        run = self._directory if name in ("corpus", "languages", "predictions") else self._run
        table = run.load_table(name, source_columns)
        return model_step.apply_recorded_splits(run, table) if name == "corpus" else table

    def save(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Store `table` and return it. An aggregate, which has no `id`, appears in the report."""
        if not self._run.step:
            raise InputError("Call `save_corpus` before saving another table.")
        self._run.save_table(name, table)
        return table

    def finish(self, **tables: pd.DataFrame | None) -> None:
        """Save each of `tables` that is not None under its name, and mark the step as done.

        From notebook 5 on, this also writes the figures and the report.
        """
        if not self._run.step:
            raise InputError("Call `save_corpus` before `finish`.")
        with self._run.lock():
            for name, table in tables.items():
                if table is not None:
                    self.save(name, table)
            if writes_report(self._run.step):
                from excode_utils.pipeline import reporting

                reporting.save_figures(self._run)
                reporting.write_run_report(self._run)
            self._run.finish_step()

    def tag_corpus(self, corpus: pd.DataFrame) -> pd.DataFrame:
        """Return `id, position, word, language, codemixed`, by the `tagger` parameter."""
        return data_step.tag_corpus(corpus, self.config)

    def save_corpus(self, corpus: pd.DataFrame, tags: pd.DataFrame) -> None:
        """Store the tables `corpus` and `languages`. Results of other data are archived."""
        data_step.save_corpus(self._run, self.config, corpus, tags)

    def tokenize(self, text: str) -> list[str]:
        """Return the model's tokens for `text`. A Python object has no tokenizer: its words."""
        return model_step.tokenize_text(self.config.model, text)

    def parse_example(self, text: str, parameter: str = "text") -> Sentence:
        """Return the words of `text`, or raise InputError if it is invalid as that `parameter`."""
        check_example_texts(SessionConfig(**{parameter: text}))
        return self.scorer.get_visible_sentence(text)

    @property
    def needs_training(self) -> bool:
        """Whether `model` is an encoder to fine-tune, and not a ready classifier."""
        return self._training_plan.training_rows is not None

    def load_initial_model(self, class_count: int) -> tuple[Any, Any]:
        """Return a disposable copy of the encoder with a new head, and its tokenizer."""
        from transformers import AutoModelForSequenceClassification

        from excode_utils.training.model_io import load_trainable_model

        return load_trainable_model(
            AutoModelForSequenceClassification,
            self.config.model,
            TrainingConfig.select_from(dict(self.config)),
            num_labels=class_count,
            ignore_mismatched_sizes=True,
        )

    def pretrain(self) -> pd.DataFrame | None:
        """Run or resume pre-training. Return `step, loss`, or None if the study has none."""
        return model_step.run_pretraining_step(self._run, self._training_plan)

    def finetune(self) -> pd.DataFrame | None:
        """Run or resume fine-tuning. Return a row for each epoch, or None for a ready model."""
        if self._run.step != MODEL_STEP:
            raise InputError(f"Only {MODEL_STEP}.ipynb can fine-tune the model.")
        return model_step.run_finetuning_step(self._run, self._training_plan)

    def sample_sentences(self, limit: int | str | None = None) -> pd.DataFrame:
        """Return the explained sentences with their predictions, or up to `limit` per split."""
        rows = attribution_step.load_sample(self._run)
        return data_step.sample_evaluation_rows(rows, limit or "all", self.config.seed)

    def explain_sample(self, method: str) -> pd.DataFrame:
        """Compute and store the weights of `sample_sentences()`, for every class."""
        return attribution_step.run_attribution_step(self._run, self.scorer, self.cache, method)

    def load_attributions(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the explained sentences, and their LIME and SHAP weights for every class."""
        return attribution_step.load_attributions(self._run)

    def explain(
        self,
        rows: pd.DataFrame,
        methods: Sequence[str],
        all_classes: bool = True,
        **overrides: Any,
    ) -> pd.DataFrame:
        """Return the weights of corpus rows. A method that the model cannot run is skipped.

        Args:
            rows: A table with `id` and `text`.
            methods: The names of the methods.
            all_classes: Whether to explain every class, or only the predicted one.
            overrides: Settings that replace the study's, such as `seed` or `scale`.
        """
        settings = dict(ExplanationConfig.select_from(dict(self.config)))
        config = ExplanationConfig(**settings | overrides)
        explain_rows = partial(
            attribution_step.explain_rows, self.scorer, self.cache, rows, config, all_classes
        )
        tables = [self.run_control(method, partial(explain_rows, method)) for method in methods]
        return pd.concat(tables, ignore_index=True)

    def explain_example(self, text: str, method: str, scale: Scale) -> pd.DataFrame:
        """Return one text's weights, or an empty table if the model cannot run `method`."""
        from excode_utils.attribution.explanation import explain
        from excode_utils.inference.backend import UnsupportedModelError

        try:
            return explain(text, self.scorer, method, scale=scale, precision="full")
        except UnsupportedModelError as error:
            print(f"Skipped {method}. {error}", file=sys.stderr)
            return pd.DataFrame()

    def explain_interactions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the word pairs' interactions for the predicted class of each of `rows`."""
        from excode_utils.attribution.interactions import compute_interaction_table

        config = ExplanationConfig.select_from(dict(self.config))
        table = compute_interaction_table(self.scorer, rows["text"].tolist(), config, self.cache)
        return data_step.assign_corpus_ids(table, rows)

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments with which `evaluate_attributions` reuses the study's weights."""
        names = {"seed", "scale", "tolerance", "precision"}
        return self.config.model_dump(include=names) | {"cache": self.cache}

    def save_method_scores(self, scores: pd.DataFrame) -> None:
        """Store a result of `evaluate_attributions` with `ceiling=True` as the report's tables."""
        for name, table in checks.split_method_scores(scores).items():
            self.save(name, table)

    def run_control(self, name: str, function: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Return `function()`, or an empty table if the model cannot run it.

        The report then has a note that the control `name` was skipped.
        """
        from excode_utils.inference.backend import UnsupportedModelError

        with self._run.lock():
            self._run.read_record()  # Fail before the work if the study has changed.
            try:
                return function()
            except UnsupportedModelError as error:
                note = f"Skipped {name}. {error}"
            print(note, file=sys.stderr)
            with self._run.update_step() as step:
                step.notes = list(dict.fromkeys([*step.notes, note]))
        return pd.DataFrame()

    def run_planted_cue_check(self, methods: Sequence[str]) -> pd.DataFrame:
        """Return the result of the planted-cue check, which trains a copy of the model once."""
        texts = self._run.load_table("corpus")["text"].tolist()
        arguments = (self._run.path, self.scorer, texts, methods, self.config)
        return self.run_control(
            "the planted cue", partial(checks.run_planted_cue_check, *arguments)
        )

    def sample_predictions(self, limit: int | str) -> pd.DataFrame:
        """Return up to `limit` random predictions per split, whether explained or not."""
        return data_step.sample_evaluation_rows(self.load("predictions"), limit, self.config.seed)

    def select_mistakes(self) -> pd.DataFrame:
        """Return the `error_limit` wrong predictions of highest confidence."""
        from excode_utils.evaluation.classifier import select_confident_errors

        predictions, limit = self.load("predictions"), self.config.error_limit
        return select_confident_errors(predictions, len(predictions) if limit == "all" else limit)

    def explain_errors(
        self, mistakes: pd.DataFrame, candidates: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the weights of the sample and of both tables' rows, and the mistakes' pairs."""
        return error_step.explain_errors(self._run, self.scorer, self.cache, mistakes, candidates)

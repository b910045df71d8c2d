"""`excode run`: validate the inputs, then execute the notebooks in order."""

import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from excode_utils.config import FULL_STUDY_DEFAULTS, PROFILES, ModelConfig, StudyConfig
from excode_utils.errors import check_encoding
from excode_utils.formatting import escape_control_codes
from excode_utils.pipeline import data_step, model_step
from excode_utils.pipeline.parameters import (
    check_example_texts,
    check_parameter_names,
    get_bundled_directory,
    read_parameters,
)
from excode_utils.pipeline.record import REPORT_FILE
from excode_utils.pipeline.run_directory import RunDirectory
from excode_utils.pipeline.steps import STEPS

type Parameters = dict[str, object]

TRAINING_PARAMETERS = ModelConfig.model_fields.keys() - {"model", "label_map", "precision"}


def _parse_value(value: object, default: object) -> object:
    """Convert a command-line value for a parameter that only an edited notebook declares."""
    if isinstance(value, str) and not isinstance(default, str):
        if isinstance(default, bool) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        for number_type in (float,) if isinstance(default, float) else (int, float):
            with suppress(ValueError):
                return number_type(value)
    return value


def _get_default_directory(profile: str, arguments: Mapping[str, object]) -> Path:
    names = [Path(str(arguments[key])).name for key in ("data", "model") if key in arguments]
    return Path("runs", re.sub(r"[^\w.-]", "_", "-".join([profile, *names])))


def resolve_parameters(
    profile: str, arguments: Mapping[str, object], notebook_directory: Path
) -> dict[str, Parameters]:
    """Return each step's validated parameters: `arguments`, over the profile, over its cell."""
    declared = {step: read_parameters(notebook_directory / f"{step}.ipynb") for step in STEPS}
    known_names = dict.fromkeys(name for values in declared.values() for name in values)
    check_parameter_names(arguments, known_names)
    if unused_names := [name for name in PROFILES[profile] if name not in known_names]:
        _log(f"These notebooks do not take the profile's {', '.join(unused_names)}.")

    overrides = PROFILES[profile] | dict(arguments)
    if overrides.keys() & {"data", "model"}:
        demo_defaults = StudyConfig.get_defaults()
        for name, value in FULL_STUDY_DEFAULTS.items():
            # A value that was edited in a notebook's cell stays in effect.
            if all(
                values[name] == demo_defaults[name]
                for values in declared.values()
                if name in values
            ):
                overrides.setdefault(name, value)
    output_directory = Path(str(arguments.get("out") or _get_default_directory(profile, arguments)))
    overrides["out"] = str(output_directory.expanduser().resolve())
    check_encoding(str(overrides["out"]), "The path of the run directory")

    parameters = {}
    for step, defaults in declared.items():
        values = {name: overrides.get(name, default) for name, default in defaults.items()}
        config = dict(StudyConfig.select_from(values))
        parameters[step] = {"out": overrides["out"]} | {
            name: config[name] if name in config else _parse_value(value, defaults[name])
            for name, value in values.items()
        }
    return parameters


def _log(message: str) -> None:
    print(escape_control_codes(message), file=sys.stderr)


def _check_inputs(run: RunDirectory, config: StudyConfig) -> None:
    """Raise the `InputError` that a notebook would raise later, before anything is written."""
    from excode_utils.evaluation.spelling import parse_custom_variants
    from excode_utils.inference.scorer import parse_sentence

    parse_custom_variants(config.spelling_variants)
    corpus = data_step.read_corpus(config)
    rows = model_step.select_splits(corpus, config.model)
    sample = data_step.sample_evaluation_rows(rows, config.limit, config.seed)
    for text in sample["text"]:
        parse_sentence(text)
    if config.tagger != "ours":
        data_step.tag_corpus(sample, config)
    if config.cluster:
        from excode_utils.inference.cluster import connect_client

        connect_client(config.cluster).close()
    model_step.check_training_data(config, corpus)
    model_step.check_model(run, config, corpus)
    for note in corpus.attrs["notes"]:
        if rows is corpus or "split by class" not in note:
            _log(note)
    if rows is not corpus:
        _log("The file has no splits and the classifier is ready, so every row is scored as test.")
    _log(f"Explaining {len(sample):,} of {len(corpus):,} sentences (--limit {config.limit}).")


def run_study(
    profile: str,
    arguments: Mapping[str, object],
    notebook_directory: Path | None = None,
    until: int | None = None,
) -> Path:
    """Execute the notebooks into a run directory.

    Args:
        profile: A key of `PROFILES`.
        arguments: Parameters that override the profile's. Numbers may be strings.
        notebook_directory: Edited copies of the notebooks; by default the bundled ones.
        until: The number of the last notebook to execute.

    Returns:
        The path of the report, or of the run directory if there is no report yet.
    """
    notebook_directory = notebook_directory or get_bundled_directory()
    parameters = resolve_parameters(profile, arguments, notebook_directory)
    config = StudyConfig.select_from(
        {name: value for values in parameters.values() for name, value in values.items()}
    )
    check_example_texts(config)
    run = RunDirectory(config.out)
    _check_inputs(run, config)
    if (names := TRAINING_PARAMETERS & arguments.keys()) and model_step.is_ready(config.model):
        _log(
            f"Ignored {', '.join(sorted(names))}: {config.model} is a ready classifier. To train"
            " one, give an encoder as --model."
        )

    from excode_utils.pipeline.execution import execute_notebook, start_kernel

    with run.lock(), start_kernel(run.path) as kernel:
        for step in list(STEPS)[:until]:
            start_time = time.monotonic()
            _log(f"{step} …")
            execute_notebook(
                notebook_directory / f"{step}.ipynb", run.path, parameters[step], kernel
            )
            _log(f"{step} took {time.monotonic() - start_time:.0f} s")
    report_path = run.path / REPORT_FILE
    return report_path if report_path.exists() else run.path

"""The `excode` command."""

import argparse
import io
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

from excode_utils.config import (
    BUILTIN_METHODS,
    DEFAULT_MODEL,
    DEFAULT_SCALE,
    DEFAULT_SEED,
    DEFAULT_TOLERANCE,
    METHODS,
    PROFILES,
    AttributionConfig,
    ExplanationConfig,
)
from excode_utils.errors import InputError, check_encoding
from excode_utils.pipeline.steps import COLUMN_PARAMETERS, STEPS

if TYPE_CHECKING:
    import pandas as pd

MAX_DEFAULT_PAIR_TEXTS = 200
DATA_HELP = "a file, or a data set's name such as sample, sail2017, sentimix or tamil"
MODEL_HELP = "a bundled or Hugging Face name, a directory, or package.module:attribute"


class ArgumentParser(argparse.ArgumentParser):
    """A parser that raises `InputError` instead of printing its usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def build_parser() -> ArgumentParser:
    """Return the parser. Each subcommand sets `command` to the function that implements it."""
    parser = ArgumentParser(prog="excode", description="Explain a text classifier's predictions.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="run the study's notebooks in order, and write a report")
    run.set_defaults(command=_run_study)
    run.add_argument("--profile", choices=PROFILES, default="demo", help="default: demo")
    run.add_argument("--data", metavar="NAME|FILE", help=DATA_HELP)
    run.add_argument("--model", help=f"{MODEL_HELP}; an encoder is fine-tuned first")
    run.add_argument("--limit", metavar="N", help="sentences explained per split, or all")
    run.add_argument("--out", metavar="DIR", help="the run directory; default: one under runs/")
    run.add_argument(
        "--notebooks", metavar="DIR", type=Path, help="your copies, from `excode init`"
    )
    run.add_argument(
        "--until",
        type=int,
        choices=range(1, len(STEPS) + 1),
        metavar="N",
        help="stop after notebook N",
    )
    run.add_argument(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="set a notebook parameter",
    )

    explain = commands.add_parser("explain", help="compute word weights for texts or a data set")
    explain.set_defaults(command=_explain_texts)
    explain.add_argument("texts", nargs="*", metavar="TEXT")
    explain.add_argument(
        "--model", default=DEFAULT_MODEL, help=f"{MODEL_HELP}; default: %(default)s"
    )
    explain.add_argument("--data", metavar="NAME|FILE", help=DATA_HELP)
    explain.add_argument(
        "--method",
        action="append",
        choices=METHODS,
        metavar="M",
        help=f"{', '.join(METHODS)}; default: lime and shap",
    )
    explain.add_argument("--limit", type=int, metavar="N", help="explain the first N texts only")
    explain.add_argument("--out", type=Path, metavar="FILE", help="a .csv, .parquet or .html file")
    explain.add_argument(
        "--tolerance",
        type=float,
        default=DEFAULT_TOLERANCE,
        help="default: %(default)s; 0.15 is faster and rougher",
    )
    explain.add_argument(
        "--max-evaluations", type=int, metavar="N", help="evaluate the model at most N times a text"
    )
    explain.add_argument(
        "--unit",
        choices=("word", "sentence"),
        default="word",
        help="what receives a weight; default: %(default)s",
    )
    explain.add_argument(
        "--pairs",
        action=argparse.BooleanOptionalAction,
        help="show each text's strongest word pairs; default: for short texts, except in a pipe",
    )
    explain.add_argument("--scale", default=DEFAULT_SCALE, help="probability (default) or log-odds")
    explain.add_argument("--seed", type=int, default=DEFAULT_SEED)
    explain.add_argument(
        "--label-map",
        default="",
        metavar="LABEL=CLASS,…",
        help="the model's class for each label of the data",
    )

    data = commands.add_parser("data", help="print a corpus as it is read, as CSV")
    data.set_defaults(command=_print_corpus)
    data.add_argument("data", metavar="NAME|FILE", help=DATA_HELP)

    init = commands.add_parser("init", help="copy the notebooks into a directory, for editing")
    init.set_defaults(command=_copy_notebooks)
    init.add_argument("output_directory", type=Path, metavar="DIR")

    compare = commands.add_parser("compare", help="compare run directories")
    compare.set_defaults(command=_compare_runs)
    compare.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    compare.add_argument(
        "--out",
        type=Path,
        default=Path("runs/comparison"),
        metavar="STEM",
        help="writes STEM.csv, .png and .pdf; default: %(default)s",
    )

    for command in (run, explain):
        command.add_argument(
            "--cluster", default="", metavar="ADDRESS", help="a Dask scheduler to explain on"
        )
    for command in (run, explain, data):
        for name in COLUMN_PARAMETERS:
            command.add_argument(
                f"--{name.replace('_', '-')}", metavar="COLUMN", help="a name, or a number from 1"
            )
    return parser


def _run_study(options: argparse.Namespace) -> None:
    from excode_utils.pipeline.runner import run_study

    names = ("data", "model", "limit", "out", "cluster", *COLUMN_PARAMETERS)
    arguments = dict(options.parameters) | {
        name: getattr(options, name) for name in names if getattr(options, name)
    }
    path = run_study(options.profile, arguments, options.notebooks, options.until)
    _print_message(f"The {'run directory' if path.is_dir() else 'report'} is at {path}", sys.stdout)


def _load_corpus(options: argparse.Namespace, keep_columns: bool) -> pd.DataFrame:
    from excode_utils.corpus import load_corpus

    columns = {name: getattr(options, name) for name in COLUMN_PARAMETERS}
    return load_corpus(options.data, **columns, keep_columns=keep_columns)


def _print_notes(corpus: pd.DataFrame) -> None:
    for note in corpus.attrs.get("notes", []):
        _print_message(note)


def _select_pair_texts(
    options: argparse.Namespace, weights: pd.DataFrame, is_page: bool
) -> list[int]:
    """Return the indices of the texts whose interactions to show.

    By default they are those whose every mask LIME and SHAP have left in the scorer's memory.
    """
    from excode_utils.attribution.estimator import EXACT_WORD_LIMIT
    from excode_utils.attribution.interactions import MAX_INTERACTION_WORDS

    word_counts = weights.groupby("id")["position"].max() + 1
    if options.pairs:
        if long_count := (word_counts > MAX_INTERACTION_WORDS).sum():
            _print_message(f"Texts too long for pairs (over {MAX_INTERACTION_WORDS}): {long_count}")
        return word_counts.index[word_counts <= MAX_INTERACTION_WORDS].tolist()
    is_shown = options.pairs is None and (is_page or (not options.out and sys.stdout.isatty()))
    is_memoised = (
        weights["method"].isin(BUILTIN_METHODS).any()
        and len(word_counts) <= MAX_DEFAULT_PAIR_TEXTS
        and not (options.cluster or options.max_evaluations)
    )
    if not (is_shown and is_memoised):
        return []
    return word_counts.index[word_counts <= EXACT_WORD_LIMIT].tolist()


def _explain_texts(options: argparse.Namespace) -> None:
    if bool(options.texts) == bool(options.data):
        raise InputError("Give texts to explain or --data, and not both.")
    names = ("seed", "scale", "tolerance", "max_evaluations", "unit")
    settings = {name: getattr(options, name) for name in names}
    ExplanationConfig.select_from(settings)  # Fail before the slow imports.
    if options.limit is not None:
        AttributionConfig(limit=options.limit)

    import pandas as pd

    from excode_utils import export, terminal
    from excode_utils.attribution.explanation import explain
    from excode_utils.attribution.interactions import explain_interactions
    from excode_utils.corpus.labels import match_labels
    from excode_utils.evaluation.classifier import predict_rows
    from excode_utils.formatting import drop_negligible_pairs
    from excode_utils.inference.scorer import Scorer
    from excode_utils.pipeline.tables import CORPUS_COLUMNS, attach_source_columns

    is_page = bool(options.out) and options.out.suffix.lower() == ".html"
    if options.out:
        export.check_destination(options.out)
        if options.pairs and not is_page:
            raise InputError("--pairs needs the terminal or an .html file as the output.")
        if options.data and options.out.resolve() == Path(options.data).resolve():
            raise InputError(f"--out would replace your data, {options.data}: choose another file.")
    if options.data:
        rows = _load_corpus(options, keep_columns=True)[: options.limit]
    else:
        texts = options.texts[: options.limit]
        rows = pd.DataFrame({"id": range(len(texts)), "split": "", "text": texts, "label": None})
    scorer = Scorer(options.model)
    if is_page or options.label_map:  # Only the page compares the labels with the predictions.
        rows = match_labels(rows, scorer.classes, options.label_map, "--label-map")
    _print_notes(rows)
    # Finished texts are cached beside the output, so that the same command resumes.
    cache_path = options.out and options.out.with_name(f".{options.out.name}.progress")
    methods = options.method or BUILTIN_METHODS
    weights = explain(
        rows["text"].tolist(),
        scorer,
        methods,
        cluster=options.cluster,
        cache=cache_path,
        **settings,
    )
    interactions = None
    if indices := _select_pair_texts(options, weights, is_page):
        interactions = explain_interactions(
            rows["text"].iloc[indices].tolist(),
            scorer,
            cluster=options.cluster,
            cache=cache_path,
            **settings,
        )
        interactions["id"] = interactions["id"].map(dict(enumerate(indices)))
        interactions = drop_negligible_pairs(interactions)
    if options.out:
        predictions = predict_rows(scorer, rows[CORPUS_COLUMNS])
        export.write_weights(
            weights,
            attach_source_columns(predictions, rows),
            options.out,
            interactions=interactions,
            model_name=Path(options.model).name,
            scale=options.scale,
        )
        cache_path.unlink(missing_ok=True)
        _print_message(f"Wrote {options.out}")
    else:
        print(terminal.format_weights(weights, interactions))
    if empty_count := len(rows) - weights["id"].nunique():
        _print_message(f"Texts with no words to explain: {empty_count}")


def _print_corpus(options: argparse.Namespace) -> None:
    from excode_utils.formatting import escape_control_codes

    corpus = _load_corpus(options, keep_columns=False)
    _print_notes(corpus)
    if sys.stdout.isatty():
        corpus = corpus.map(escape_control_codes, na_action="ignore")
    corpus.to_csv(sys.stdout, index=False, lineterminator="\n")


def _copy_notebooks(options: argparse.Namespace) -> None:
    from excode_utils.pipeline.parameters import copy_notebooks

    copy_notebooks(directory := options.output_directory)
    _print_message(f"The notebooks are in {directory}: open them with `jupyter lab`.", sys.stdout)


def _compare_runs(options: argparse.Namespace) -> None:
    from excode_utils.pipeline.comparison import write_comparison

    summary, paths = write_comparison(options.runs, options.out)
    print(summary)
    for path in paths:
        _print_message(f"Wrote {path}")


def _print_message(message: object, file: TextIO | None = None) -> None:
    from excode_utils.formatting import escape_control_codes

    print(escape_control_codes(message), file=file or sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    """Run the command. Return the exit status: 0, 2 for invalid input, or 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        for number, argument in enumerate(arguments, 1):
            check_encoding(argument, f"Argument {number}")
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: _print_message(f"excode: warning: {text}")  # type: ignore[assignment]
            options = build_parser().parse_args(arguments)
            options.command(options)
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        sys.stdout = io.StringIO()
    except (InputError, OSError) as error:
        _print_message(f"excode: {error}")
        return 2
    except KeyboardInterrupt:
        _print_message("excode: interrupted. Run the same command to resume.")
        return 130
    return 0

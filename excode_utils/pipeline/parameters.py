"""The notebooks as files, and the parameters that their cells declare."""

import ast
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from excode_utils.config import SessionConfig
from excode_utils.errors import InputError
from excode_utils.pipeline.steps import STEPS
from excode_utils.tokenization import split_words

PAPERMILL_HEADER = "# Parameters\n"  # the first line of the cell that papermill injects
EXAMPLE_WORD_COUNTS = {"text": (2, 9), "long_text": (10, 12)}


def get_bundled_directory() -> Path:
    """Return the notebooks' directory: inside an installed package, or beside a checkout's."""
    installed_directory = Path(__file__).parents[1] / "notebooks"
    if installed_directory.is_dir():
        return installed_directory
    return Path(__file__).parents[2] / "notebooks"


def copy_notebooks(output_directory: Path) -> None:
    """Copy the bundled notebooks, unless that would overwrite a file."""
    paths = [output_directory / f"{step}.ipynb" for step in STEPS]
    if existing_paths := [path for path in paths if path.exists()]:
        raise InputError(f"{existing_paths[0]} exists already: choose another directory.")
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in paths:
        shutil.copyfile(get_bundled_directory() / path.name, path)


def _parse_assignments(source: str) -> dict[str, ast.expr]:
    assignments = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                ast.Name(name), _, ast.expr() as value
            ):
                assignments[name] = value
    return assignments


def read_parameters(notebook_path: Path) -> dict[str, object]:
    """Return the values that a notebook's parameter cell assigns."""
    import nbformat

    try:
        cells = nbformat.read(notebook_path, as_version=4).cells
        source = "\n".join(c.source for c in cells if "parameters" in c.metadata.get("tags", []))
        return {name: ast.literal_eval(node) for name, node in _parse_assignments(source).items()}
    except (ValueError, SyntaxError) as error:
        raise InputError(
            f"Cannot read the parameters of {notebook_path}: it must be a notebook whose parameter"
            " cell assigns only literal values."
        ) from error


def check_parameter_names(names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise `InputError` for the first of `names` that is not in `known_names`."""
    if unknown_names := [name for name in names if name not in known_names]:
        raise InputError(
            f"There is no parameter {unknown_names[0]!r}; there are {', '.join(known_names)}."
        )


def check_injected_parameters(cell_sources: Iterable[str]) -> None:
    """Raise `InputError` if papermill has injected a name that no earlier cell assigns.

    papermill itself only logs a warning, and the notebook would run with the default value.
    """
    declared: dict[str, ast.expr] = {}
    for source in cell_sources:
        try:
            assignments = _parse_assignments(source)
        except SyntaxError:  # a cell that failed in an interactive session
            continue
        if source.startswith(PAPERMILL_HEADER) and "out" in declared:
            check_parameter_names(assignments, declared)
            return
        declared |= assignments


def check_example_texts(config: SessionConfig) -> None:
    """Raise `InputError` if `text` or `long_text` has too few or too many words."""
    for name, (minimum, maximum) in EXAMPLE_WORD_COUNTS.items():
        word_count = len(split_words(getattr(config, name)))
        if not minimum <= word_count <= maximum:
            raise InputError(
                f"`{name}` must have {minimum} to {maximum} words, not {word_count}, because"
                " notebooks 3 and 4 evaluate every subset of them."
            )

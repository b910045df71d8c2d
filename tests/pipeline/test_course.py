"""The notebooks as lessons: cells can be repeated, and the solutions run. The model is cheap."""

import ast
import io
import re
from collections import Counter
from contextlib import redirect_stdout

import nbformat
import pytest

from excode_utils import InputError
from excode_utils.corpus import load_corpus
from excode_utils.pipeline import reporting
from excode_utils.pipeline.parameters import get_bundled_directory
from excode_utils.pipeline.steps import STEPS

LESSONS = get_bundled_directory()


def read_code_cells(path):
    cells = nbformat.read(path, as_version=4).cells
    # A solution's `lesson` cell runs its lesson, which the `lessons` fixture has done.
    return [
        c for c in cells if c.cell_type == "code" and "lesson" not in c.metadata.get("tags", [])
    ]


def execute_cell(cell, namespace):
    """Execute a cell, and return what it prints and the text of its last expression."""
    statements = ast.parse(cell.source).body
    expression = statements.pop().value if isinstance(statements[-1], ast.Expr) else None
    with redirect_stdout(io.StringIO()) as output:
        exec(compile(ast.Module(statements), cell.source, "exec"), namespace)
        value = expression and eval(
            compile(ast.Expression(expression), cell.source, "eval"), namespace
        )
    return output.getvalue(), value.to_string() if hasattr(value, "to_string") else type(
        value
    ).__name__


def read_results(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.parquet")}


@pytest.fixture(scope="module")
def lessons(tmp_path_factory):
    """Run every notebook, and yield its variables and the outputs of its cells."""
    directory = tmp_path_factory.mktemp("course")
    rows = load_corpus("sample")
    rows = rows[rows["text"].str.count(" ") < 6].groupby("split").head(15)
    rows.to_csv(directory / "data.csv", index=False)
    parameters = {
        "out": directory / "run",
        "data": directory / "data.csv",
        "model": "support.negation_model:model",
        "limit": 6,
        "control_limit": 2,
    }
    results = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPLBACKEND", "agg")
        for name in ("save_figures", "write_run_report"):  # They are slow, and tested elsewhere.
            patch.setattr(reporting, name, lambda run: None)
        for step in STEPS:
            parameter_cell, *cells = read_code_cells(LESSONS / f"{step}.ipynb")
            namespace = {}
            execute_cell(parameter_cell, namespace)
            namespace |= {name: parameters[name] for name in parameters.keys() & namespace}
            results[step] = namespace, [(cell, execute_cell(cell, namespace)) for cell in cells]
        yield results


@pytest.mark.parametrize("step", STEPS)
def test_no_cell_overwrites_a_variable_of_another(step):
    names = Counter()
    for cell in read_code_cells(LESSONS / f"{step}.ipynb"):
        names.update(
            {
                node.id
                for statement in ast.parse(cell.source).body
                if isinstance(statement, ast.Assign)
                for target in statement.targets
                for node in ast.walk(target)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            }
        )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("step", STEPS)
def test_every_exercise_has_a_solution(step):
    def read_text(path):
        return "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells)

    exercises = read_text(LESSONS / f"{step}.ipynb").partition("## Exercises")[2]
    solutions = read_text(LESSONS / "solutions" / f"{step}.ipynb")
    numbers = re.findall(r"^(\d)\. ", exercises, re.MULTILINE)
    assert numbers and re.findall(r"^## (\d)\. ", solutions, re.MULTILINE) == numbers
    assert f"%run {step}.ipynb" in solutions


def test_the_lessons(lessons, subtests):
    """One test, so that parallel workers do not each run the notebooks."""
    directory = lessons["01_data"][0]["out"]
    expected_results = read_results(directory)

    for step, (namespace, outputs) in lessons.items():
        with subtests.test("the solutions run, and then any cell can be repeated", step=step):
            for cell in read_code_cells(LESSONS / "solutions" / f"{step}.ipynb"):
                execute_cell(cell, namespace)
            for cell, expected in reversed(outputs):
                assert execute_cell(cell, namespace) == expected, cell.source

    for step in ("03_lime", "04_shap"):
        with subtests.test("another sentence and scale pass the assertions", step=step):
            namespace, outputs = lessons[step]
            cells = [cell for cell, _ in outputs]
            start = next(i for i, cell in enumerate(cells) if "example_scale = " in cell.source)
            study = namespace["study"]
            namespace |= {
                "sentence": study.parse_example("mast,mast 😊"),
                "example_scale": "log-odds",
            }
            for cell in cells[start + 1 :]:
                execute_cell(cell, namespace)
            assert namespace["weights"]["word"].tolist() == ["mast", ",", "mast", "😊"]
            with pytest.raises(InputError, match="2 to 9 words, not 20"):
                study.parse_example("word " * 20)

    assert read_results(directory) == expected_results
    assert not (directory / "earlier").exists()

"""The notebooks' parameters, imports and execution. nbval checks their outputs."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import papermill
import pytest

from excode_utils import InputError
from excode_utils.config import PROFILES, SessionConfig, StudyConfig
from excode_utils.pipeline.execution import execute_notebook, start_kernel
from excode_utils.pipeline.parameters import (
    check_injected_parameters,
    copy_notebooks,
    get_bundled_directory,
    read_parameters,
)
from excode_utils.pipeline.runner import resolve_parameters
from excode_utils.pipeline.steps import STEPS

NOTEBOOKS = sorted(get_bundled_directory().glob("*.ipynb"))
ROOT = Path(__file__).parents[2]


def test_each_notebook_is_a_step():
    assert [path.stem for path in NOTEBOOKS] == list(STEPS)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_parameter_cell_has_the_defaults_of_its_configuration(path):
    declared = read_parameters(path)
    assert declared.keys() == papermill.inspect_notebook(path).keys()
    session_defaults = SessionConfig.get_defaults()
    expected = {name: session_defaults[name] for name in declared.keys() & session_defaults}
    assert declared == expected | STEPS[path.stem].config_type.get_defaults()
    assert declared.items() <= StudyConfig.get_defaults().items()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_manages_its_run_through_the_helper(path):
    cells = nbformat.read(path, as_version=4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    assert f'open_study("{path.stem}", globals())' in code
    assert "pipeline" not in code


def test_the_documentation_names_every_parameter():
    section = (ROOT / "docs/api.md").read_text().partition("## Parameters")[2].partition("\n## ")[0]
    assert set(re.findall(r"`(\w+)`", section)) >= StudyConfig.model_fields.keys()


@pytest.mark.parametrize("profile", PROFILES)
def test_every_profile_is_valid(profile):
    assert StudyConfig(**PROFILES[profile]).model_fields_set == PROFILES[profile].keys()


def test_edited_copies_take_effect_below_the_arguments(tmp_path):
    copy_notebooks(tmp_path)
    path = tmp_path / "02_finetune.ipynb"
    edited = r"epochs = 2\nthreshold: float = 0.5\nverbose = False"
    path.write_text(path.read_text().replace("epochs = 4", edited))
    arguments = {"threshold": "1", "verbose": "true", "dropout": "0.1"}
    parameters = resolve_parameters("demo", arguments, tmp_path)["02_finetune"]
    expected = {"epochs": 2, "threshold": 1.0, "verbose": True, "dropout": 0.1}
    assert expected.items() <= parameters.items()
    assert resolve_parameters("demo", {"epochs": "7"}, tmp_path)["02_finetune"]["epochs"] == 7


def test_injected_parameters_are_checked_wherever_their_cell_is():
    cells = ["", "import os", "1 +", "out = 'run'\nmine = 1"]
    check_injected_parameters([*cells, "# Parameters\nmine = 2"])
    with pytest.raises(InputError, match="no parameter 'mien'"):
        check_injected_parameters([*cells, "# Parameters\nmien = 2"])


def test_plain_papermill_refuses_an_unknown_parameter(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="no parameter 'dat'"):
        papermill.execute_notebook(NOTEBOOKS[0], None, {"out": str(tmp_path), "dat": "tamil"})
    assert not any(tmp_path.iterdir())


SLOW_KERNEL = """
import sys, time
kernel = get_ipython().kernel
handler = kernel.shell_handlers["kernel_info_request"]
async def handle_slowly(*request):  # papermill's last request before it shuts the kernel down
    await handler(*request)
    time.sleep(5)
kernel.shell_handlers["kernel_info_request"] = handle_slowly
print("a note", file=sys.stderr)
"""


def execute_source(source, directory, kernel):
    """Execute a notebook with one cell, and return that cell with its outputs."""
    notebook, path = nbformat.read(NOTEBOOKS[0], as_version=4), directory / "one.ipynb"
    notebook.cells = [nbformat.v4.new_code_cell(source)]
    nbformat.write(notebook, path)
    execute_notebook(path, directory, {}, kernel)
    return nbformat.read(path, as_version=4).cells[0]


def test_a_slow_kernel_with_a_long_tmpdir_exits_without_an_error(tmp_path, capfd, monkeypatch):
    (long_directory := tmp_path / ("x" * 101)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long_directory))
    monkeypatch.setattr(tempfile, "tempdir", None)
    with start_kernel(tmp_path) as kernel:
        execute_source(SLOW_KERNEL, tmp_path, kernel)
    assert capfd.readouterr().err == "a note\n"


def test_a_notebook_inherits_no_variable_and_no_memory_from_the_one_before(tmp_path):
    first_source = """
import builtins, ipywidgets, weakref
class Model: pass
model = Model()
builtins.model_reference = weakref.ref(model)
ipywidgets.Button().model = model
model
"""
    with start_kernel(tmp_path) as kernel:
        execute_source(first_source, tmp_path, kernel)
        cell = execute_source("'model' in globals(), model_reference(), len(In)", tmp_path, kernel)
    assert cell.outputs[0].data["text/plain"] == "(False, None, 2)"
    assert cell.execution_count == 1


def test_nbval_accepts_rounding_and_rejects_a_changed_finding(tmp_path):
    cases = [  # the tags, the saved output, the new output, and whether the cell passes
        ([], "nahi -0.008", "nahi -0.008", True),
        ([], "nahi -0.008", "nahi -0.009", True),
        ([], "nahi -0.001", "nahi  0.000", True),
        ([], "nahi -0.008", "nahi -0.010", False),
        ([], "nahi -0.008", "nahi  0.008", False),
        ([], "1.022, holds", "0.985, fails", False),
        ([], "1.022, holds", "1.022, fails", False),
        ([], "30 sentences", "31 sentences", False),
        ([], "0.500 0.250", "0.500", False),
        ([], "0.500", "NaN", False),
        (["trained"], "F1 0.80, 72 errors", "F1 0.81, 73 errors", True),
        (["trained"], "F1 0.80", "F1 0.85", False),
        (["trained"], "F1 0.80", "F2 0.80", False),
        (["trained"], "72 errors", "75 errors", False),
        (["trained"], "nahi -0.008", "nahi  0.008", False),
        (["trained"], "1.022, holds", "0.985, fails", False),
    ]
    cells = [
        nbformat.v4.new_code_cell(
            f"print({actual!r})",
            metadata={"tags": tags},
            outputs=[nbformat.v4.new_output("stream", name="stdout", text=f"{saved}\n")],
            execution_count=1,
        )
        for tags, saved, actual, _ in cases
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "changed.ipynb")
    shutil.copy(ROOT / "conftest.py", tmp_path)
    command = [
        sys.executable,
        *"-m pytest -q --tb=no --color=no --nbval --nbval-current-env".split(),
    ]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert output.split()[0] == "".join("." if passes else "F" for *_, passes in cases)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_nbval_compares_every_cell_and_allows_for_training_only_where_it_occurs(path):
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code":
            assert cell.execution_count, cell.source  # nbval compares no cell that was never run.
            has_training = path.stem == "02_finetune" or "run_planted_cue_check" in cell.source
            allowed_tags = {"parameters", "trained"} if has_training else {"parameters"}
            assert set(cell.metadata.get("tags", [])) <= allowed_tags, cell.source

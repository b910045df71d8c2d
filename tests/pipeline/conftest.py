from contextlib import nullcontext

import nbformat
import pytest
from PIL import Image

from excode_utils import plots
from excode_utils.pipeline import execution


@pytest.fixture
def in_process(monkeypatch):
    """Make `excode run` execute the notebooks' cells in this process, without starting kernels."""

    def execute_cells(notebook_path, run_path, parameters, kernel):
        namespace = {}
        with monkeypatch.context() as patch:
            patch.setenv(execution.LOCK_VARIABLE, str(run_path))
            for cell in nbformat.read(notebook_path, as_version=4).cells:
                if cell.cell_type == "code":
                    exec(compile(cell.source, notebook_path.name, "exec"), namespace)
                if "parameters" in cell.metadata.get("tags", []):
                    namespace |= parameters

    monkeypatch.setattr(execution, "start_kernel", nullcontext)
    monkeypatch.setattr(execution, "execute_notebook", execute_cells)


@pytest.fixture
def blank_figures(monkeypatch):
    """Build each figure but save a blank image, because rendering takes most of a run's time."""

    def save_blank_image(figure, stem):
        stem.parent.mkdir(exist_ok=True)
        for suffix in (".png", ".pdf"):
            Image.new("RGB", (1, 1)).save(stem.with_suffix(suffix))

    monkeypatch.setattr(plots, "save", save_blank_image)

"""Execution of notebooks with papermill."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import nbformat
import papermill
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from excode_utils.atomic_io import write_atomically
from excode_utils.errors import InputError
from excode_utils.pipeline.run_directory import LOCK_VARIABLE

# The path of a Unix socket is limited to 103 bytes on macOS; we append about 25 to TMPDIR.
MAX_SOCKET_DIRECTORY_BYTES = 70
RESET_CODE = """
__import__("ipywidgets").Widget.close_all()
get_ipython().reset()
__import__("gc").collect()
"""


@contextmanager
def start_kernel(run_path: Path) -> Iterator[KernelManager]:
    """Run a kernel of this environment's Python, whatever other kernels the user has installed.

    A run's notebooks share it, and so import torch and build the estimator's tables only once.
    The caller holds the lock of `run_path`.
    """
    is_too_long = os.name == "posix" and len(os.fsencode(gettempdir())) > MAX_SOCKET_DIRECTORY_BYTES
    with TemporaryDirectory(dir="/tmp" if is_too_long else None) as socket_directory:
        kernel = KernelManager(
            kernel_name="python3",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.AsyncKernelClient",
        )
        if os.name == "posix":  # Unlike a TCP port, the socket is closed to other users.
            kernel.transport, kernel.ip = "ipc", str(Path(socket_directory, "kernel"))
        kernel.start_kernel(
            # Jupyter interrupts a kernel to shut it down, which a slow one logs as an error.
            extra_arguments=["--log-level=CRITICAL", "--HistoryManager.hist_file=:memory:"],
            env=os.environ | {LOCK_VARIABLE: str(run_path)},
        )
        try:
            yield kernel
        finally:
            kernel.shutdown_kernel()


def _reset_kernel(kernel: KernelManager) -> None:
    """Delete the variables, the history and the widgets, and free the models that they hold."""
    client = kernel.blocking_client()
    client.start_channels()
    try:
        client.wait_for_ready()
        client.execute(RESET_CODE, silent=True, reply=True)
    finally:
        client.stop_channels()


def execute_notebook(
    notebook_path: Path, run_path: Path, parameters: Mapping[str, object], kernel: KernelManager
) -> None:
    """Execute a notebook in an empty namespace, and save the result in `run_path`.

    A notebook that fails is left there as a hidden file.
    """
    partial_path = run_path / f".{notebook_path.name}"
    _reset_kernel(kernel)
    try:
        notebook = papermill.execute_notebook(
            notebook_path,
            partial_path,
            dict(parameters),
            kernel_name="python3",
            km=kernel,
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "KeyboardInterrupt":
            raise KeyboardInterrupt from error
        if error.ename in ("InputError", "UnsupportedModelError"):
            raise InputError(error.evalue) from error
        raise InputError(f"{partial_path} stopped with {error.ename}: {error.evalue}") from error
    # papermill swallows a KeyboardInterrupt, and returns early.
    if any(cell.metadata.papermill.status != "completed" for cell in notebook.cells):
        raise KeyboardInterrupt
    for cell in notebook.cells:
        if cell.cell_type == "code":  # Remove the progress bars.
            cell.outputs = [out for out in cell.outputs if not out.get("text", "").startswith("\r")]
    with write_atomically(run_path / notebook_path.name) as temporary_path:
        nbformat.write(notebook, temporary_path)
    partial_path.unlink()

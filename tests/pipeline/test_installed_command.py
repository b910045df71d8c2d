"""The `excode` command of an installed wheel, under interrupts, kills and a full disk."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from excode_utils import explain
from excode_utils.attribution.jobs import EstimatorJob
from excode_utils.cli import main
from excode_utils.pipeline.steps import STEPS

WORDS = "yaar ye movie bahut acchi thi lekin gaane bilkul bakwas the khana".split()
TIMEOUT_SECONDS = 600
MODEL = "blocking_model:predict"
MODEL_SOURCE = """
import os, sqlite3, time
from contextlib import closing
from pathlib import Path

def predict(texts):
    if "ENTRY_LIMIT" in os.environ and Path("run/predictions.parquet").exists():
        with closing(sqlite3.connect("run/cache.sqlite")) as db:
            entry_count = db.execute("SELECT count(*) FROM entries").fetchone()[0]
        if entry_count > int(os.environ["ENTRY_LIMIT"]):
            Path("blocked").touch()
            time.sleep(600)
    return [(1 + text.count("acchi") + len(text) % 3) / (5 + len(text) % 2) for text in texts]
"""


def generate_texts(count):
    rng = np.random.default_rng(0)
    return [" ".join(rng.permutation(WORDS)[:6]) for _ in range(count)]


def count_cache_entries(path):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute("SELECT count(*) FROM entries").fetchone()[0]
    return 0


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_exit(process, expected_status=0):
    stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert process.returncode == expected_status, stderr
    return stderr


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "blocking_model", raising=False)
    Path("blocking_model.py").write_text(MODEL_SOURCE)


@pytest.fixture(scope="module")
def start_excode(tmp_path_factory):
    """Return a function that starts `excode` from a wheel installed outside the checkout."""
    directory = tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    checkout = Path(__file__).parents[2]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", directory, checkout], check=True)
    wheels = list(directory.glob("*.whl"))
    subprocess.run([*pip, "install", "--no-deps", "--target", directory, *wheels], check=True)
    env = os.environ | {"PYTHONPATH": str(directory)}
    script = "import excode_utils.pipeline.parameters as p; print(p.get_bundled_directory())"
    output = subprocess.check_output([sys.executable, "-c", script], env=env, cwd="/", text=True)
    assert output.startswith(str(directory))

    def start_process(*arguments, variables=(), **options):
        command = [directory / "bin/excode", *map(str, arguments)]
        return subprocess.Popen(
            command, env=env | dict(variables), stderr=subprocess.PIPE, text=True, **options
        )

    return start_process


def test_the_wheel_has_the_notebooks_and_the_sample(start_excode, tmp_path):
    wait_for_exit(start_excode("init", tmp_path))
    assert sorted(path.stem for path in tmp_path.glob("*.ipynb")) == list(STEPS)
    wait_for_exit(start_excode("data", "sample", stdout=subprocess.DEVNULL))


def test_a_run_resumes_after_an_interrupt_and_a_kill(start_excode, in_process, monkeypatch):
    texts = generate_texts(100)
    pd.DataFrame({"Tweet": texts}).to_csv("data.csv", index=False)
    command = f"run --data data.csv --model {MODEL} --out run --limit all --until 3".split()

    def count_entries():
        """Return the number of cached explanations; each text's prediction is cached too."""
        return count_cache_entries(Path("run/cache.sqlite")) - len(texts)

    def start_run(entry_limit):
        """Start a run, and return once its model blocks with more than `entry_limit` results."""
        Path("blocked").unlink(missing_ok=True)
        # A shell's background jobs, and their children, would otherwise ignore SIGINT.
        enable_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        variables = {"ENTRY_LIMIT": str(len(texts) + entry_limit)}
        process = start_excode(
            *command, variables=variables, start_new_session=True, preexec_fn=enable_interrupts
        )
        wait_until(Path("blocked").exists, process)
        return process

    process = start_run(entry_limit=0)
    os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
    assert "Run the same command to resume" in wait_for_exit(process, 130)
    first_count = count_entries()

    process = start_run(entry_limit=first_count)
    process.kill()
    wait_for_exit(process, -signal.SIGKILL)  # It returns when the kernel, too, has closed stderr.
    assert 0 < first_count < (second_count := count_entries()) < len(texts)

    explained_texts, run_job = [], EstimatorJob.__call__

    def record_job(job, scorer, chunk):
        explained_texts.extend(chunk)
        return run_job(job, scorer, chunk)

    monkeypatch.setattr(EstimatorJob, "__call__", record_job)
    assert main(command) == 0
    stored_count = len(set(texts) - set(explained_texts))
    assert second_count - 2 <= stored_count <= second_count  # The lesson has two example texts.
    expected = explain(texts, MODEL, "lime")["weight"]
    actual = pd.read_parquet("run/lime.parquet").query("label == predicted")["weight"]
    assert actual.tolist() == pytest.approx(expected.tolist(), abs=1e-5)
    assert [path.stem for path in sorted(Path("run").glob("0*.ipynb"))] == list(STEPS)[:2]


def test_explain_resumes_after_a_full_disk(start_excode):
    texts = generate_texts(150)
    pd.DataFrame({"text": texts}).to_csv("data.csv", index=False)
    command = f"explain --model {MODEL} --data data.csv --out weights.parquet".split()
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (70_000, 70_000))
    stderr = wait_for_exit(start_excode(*command, preexec_fn=limit_file_size), 2)
    assert ".weights.parquet.progress" in stderr
    assert 0 < count_cache_entries(Path(".weights.parquet.progress")) < len(texts)
    assert main(command) == 0
    expected = explain(texts, MODEL)
    actual = pd.read_parquet("weights.parquet")[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)

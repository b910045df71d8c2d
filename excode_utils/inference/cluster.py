"""Map a job over chunks of texts on a Dask cluster."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from excode_utils.errors import InputError
from excode_utils.inference.cache import Job
from excode_utils.inference.model_files import BUNDLED_MODELS
from excode_utils.inference.scorer import Scorer

if TYPE_CHECKING:
    from distributed import Client

_SCORER_LOCK = Lock()  # A worker's threads share its scorer, which uses every core already.


def connect_client(address: str) -> Client:
    """Connect to the Dask scheduler at `address`, or raise InputError."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('A cluster needs Dask: run `pip install ".[cluster]"`.') from error
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error


@lru_cache(maxsize=1)
def _load_scorer(model: str, expected_hash: str) -> Scorer:
    scorer = Scorer(model)
    if scorer.model_hash != expected_hash:
        raise InputError(f"A worker has a different model at {model}: give all the same files.")
    return scorer


def _run_chunk(
    chunk: list[str], job: Job, model: str, model_hash: str
) -> tuple[list[str], list[np.ndarray]]:
    with _SCORER_LOCK:
        return chunk, list(job(_load_scorer(model, model_hash), chunk))


def map_chunks(
    address: str, job: Job, scorer: Scorer, chunks: Iterable[list[str]]
) -> Iterator[tuple[list[str], list[np.ndarray]]]:
    """Yield each chunk with its results as it finishes. Dask reassigns a lost worker's chunks."""
    model_hash, source = scorer.model_hash, scorer.source
    is_path = source not in BUNDLED_MODELS and Path(source).exists()
    model = str(Path(source).resolve() if is_path else source)
    with connect_client(address) as client:
        from distributed import as_completed

        futures = [
            client.submit(_run_chunk, chunk, job, model, model_hash, pure=False, priority=-index)
            for index, chunk in enumerate(chunks)
        ]
        for future in as_completed(futures, loop=client.loop):
            yield future.result()

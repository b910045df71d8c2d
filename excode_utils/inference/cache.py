"""Resumable evaluation of jobs over texts: results are computed in chunks and stored by hash."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Protocol

import numpy as np

from excode_utils.inference.progress import Checkpoint, ProgressBar, track_evaluations
from excode_utils.inference.scorer import Scorer, split_by_group
from excode_utils.inference.storage import ResultSource, SQLiteStore
from excode_utils.tokenization import find_word_spans

# The texts of a chunk share batches, and go to one worker of a cluster.
CHUNK_WORDS = {"cpu": 256, "cuda": 1024}
# A word costs a `Job` dozens of model evaluations, and `score_groups` a fraction of one.
LOGITS_CHUNK_FACTOR = 128
EXPECTED_EVALUATIONS_PER_TEXT = 500  # Scales the progress bar during a job's first chunk.

type JSONValue = str | int | float | bool | Sequence[JSONValue] | Mapping[str, JSONValue] | None


class Job(Protocol):
    """A computation with one array for each text. Implement it as a picklable frozen dataclass."""

    @property
    def description(self) -> str:
        """The progress bar's title; it is not part of the key."""

    def get_key(self) -> Mapping[str, JSONValue]:
        """Return a stable name and every setting that affects the result."""

    def __call__(self, scorer: Scorer, texts: list[str]) -> Iterable[np.ndarray]:
        """Return one array for each text, whichever other texts are in the call.

        Evaluations through `scorer` are saved during the call. A job with other slow work, such as
        gradients, should yield its arrays one by one, so that those are saved too.
        """


@dataclass(frozen=True)
class LogitsJob:
    """The model's full-precision logits for each text."""

    description: str

    def get_key(self) -> Mapping[str, JSONValue]:
        return {"name": "logits"}

    def __call__(self, scorer: Scorer, texts: list[str]) -> list[np.ndarray]:
        return list(scorer.score_texts(texts))


def _hash_job(model_hash: str, job: Job) -> blake2b:
    description = json.dumps([model_hash, dict(job.get_key())], sort_keys=True)
    return blake2b(description.encode(), digest_size=16)


def compute_entry_keys(
    model_hash: str, job: Job, texts: Iterable[str], include_word_spans: bool = True
) -> dict[str, bytes]:
    """Return each text's 16-byte key: a hash of the model, the job, the text and its words."""
    prefix_hash, keys = _hash_job(model_hash, job), {}
    for text in texts:
        spans = json.dumps(find_word_spans(text)) if include_word_spans else ""
        entry_hash = prefix_hash.copy()
        entry_hash.update(f"{spans}\n{text}".encode(errors="surrogatepass"))
        keys[text] = entry_hash.digest()
    return keys


def _split_chunks(texts: Iterable[str], chunk_words: int) -> Iterator[list[str]]:
    chunk: list[str] = []
    word_count = 0
    for text in texts:
        chunk.append(text)
        word_count += len(text.split()) + 1
        if word_count >= chunk_words:
            yield chunk
            chunk, word_count = [], 0
    if chunk:
        yield chunk


class ResultCache:
    """Runs jobs over texts, and stores their results without the texts.

    Args:
        path: An SQLite file; with None, nothing is stored.
        cluster: The address of a Dask scheduler, whose workers load the model and run the jobs.
        clock: Returns a time in seconds, which decides when an unfinished chunk is saved.

    Attributes:
        sources: Where results are looked up, in order. Insert read-only sources at the front.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        cluster: str = "",
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.path, self.cluster, self._clock = path, cluster, clock
        self._store = SQLiteStore(path) if path else None
        self.sources: list[ResultSource] = [self._store] if self._store else []

    def map(self, job: Job, scorer: Scorer, texts: Sequence[str]) -> list[np.ndarray]:
        """Return the job's array for each of `texts`, computing only those that are not stored."""
        results = dict(self._generate_results(job, scorer, list(dict.fromkeys(texts))))
        return [results[text] for text in texts]

    def score_groups(
        self, scorer: Scorer, groups: Sequence[Sequence[str]], description: str
    ) -> list[np.ndarray]:
        """Return full-precision logits (texts, classes) for each group, stored text by text."""
        texts = [text for group in groups for text in group]
        # Batches hold texts of one length, so they are fullest in this order.
        unique_texts = sorted(dict.fromkeys(texts), key=len)
        results = dict(self._generate_results(LogitsJob(description), scorer, unique_texts))
        rows = np.array([results[text] for text in texts]) if texts else scorer.score_texts([])
        return split_by_group(rows, groups)

    def _generate_results(
        self, job: Job, scorer: Scorer, texts: list[str]
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each of the distinct `texts` with its array, as soon as that is available."""
        is_logits_job = isinstance(job, LogitsJob)
        keys: dict[str, bytes] = {}
        results: dict[str, np.ndarray] = {}
        if self.sources:
            keys = compute_entry_keys(scorer.model_hash, job, texts, not is_logits_job)
        for source in self.sources:
            stored = source.read_arrays(key for text, key in keys.items() if text not in results)
            results |= {text: stored[key] for text, key in keys.items() if key in stored}
        yield from results.items()
        if not (pending := [text for text in texts if text not in results]):
            return

        chunk_words = CHUNK_WORDS.get(scorer.backend.device_type, CHUNK_WORDS["cpu"])
        chunks = _split_chunks(pending, chunk_words * (LOGITS_CHUNK_FACTOR if is_logits_job else 1))
        bar = ProgressBar(
            job.description, len(pending), 1 if is_logits_job else EXPECTED_EVALUATIONS_PER_TEXT
        )
        checkpoint_key = _hash_job(scorer.model_hash, job).digest() if self._store else b""
        checkpoint = Checkpoint(self._store, checkpoint_key, self._clock)
        with track_evaluations(scorer, bar, checkpoint):
            for chunk, arrays in self._run_chunks(job, scorer, chunks):
                bar.start_chunk(len(chunk))
                for text, array in zip(chunk, arrays, strict=True):
                    if self._store:
                        checkpoint.add_result(keys[text], array)
                    yield text, array
                checkpoint.finish_chunk()
                bar.finish_chunk()

    def _run_chunks(
        self, job: Job, scorer: Scorer, chunks: Iterable[list[str]]
    ) -> Iterator[tuple[list[str], Iterable[np.ndarray]]]:
        """Yield each chunk with its arrays. Without a cluster, iterating those runs the job."""
        if self.cluster:
            from excode_utils.inference.cluster import map_chunks

            return map_chunks(self.cluster, job, scorer, chunks)

        def run_job(chunk: list[str]) -> Iterator[np.ndarray]:
            yield from job(scorer, chunk)

        return ((chunk, run_job(chunk)) for chunk in chunks)

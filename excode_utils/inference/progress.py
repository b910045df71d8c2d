"""The progress bar of a job, and the checkpoint of its model evaluations."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from tqdm import tqdm

from excode_utils.inference.scorer import Scorer
from excode_utils.inference.storage import SQLiteStore

BAR_DELAY_SECONDS = 2
BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
SAVE_INTERVAL_SECONDS = 30


class ProgressBar:
    """Shows the finished fraction of `text_count` texts, and estimates it within a chunk.

    Args:
        evaluations_per_text: The expected number, until a finished chunk gives a measured one.
    """

    def __init__(self, description: str, text_count: int, evaluations_per_text: float) -> None:
        self._evaluations_per_text, self._finished_count = evaluations_per_text, 0
        self._chunk_size = self._evaluation_count = self._initial_evaluation_count = 0
        self._bar = tqdm(
            desc=description,
            total=text_count,
            bar_format=BAR_FORMAT,
            delay=BAR_DELAY_SECONDS,
            leave=False,
            miniters=0,
            smoothing=0,
        )

    def start_chunk(self, text_count: int) -> None:
        """Attribute the following evaluations to `text_count` texts."""
        self._chunk_size, self._initial_evaluation_count = text_count, self._evaluation_count

    def add_evaluations(self, count: int) -> None:
        """Advance by `count` model evaluations; 0 only refreshes the display."""
        self._evaluation_count += count
        chunk_evaluation_count = self._evaluation_count - self._initial_evaluation_count
        ratio = chunk_evaluation_count / max(self._evaluations_per_text * self._chunk_size, 1)
        # A smooth min(ratio, 1), which keeps increasing if the chunk costs more than expected.
        position = self._finished_count + self._chunk_size * ratio / (1 + ratio**4) ** 0.25
        if self._evaluation_count:  # A cluster's workers do not report their evaluations.
            self._bar.set_postfix_str(f"{self._evaluation_count:,} evaluations", refresh=False)
        self._bar.update(position - self._bar.n)

    def finish_chunk(self) -> None:
        """Advance to the end of the current chunk."""
        self._finished_count += self._chunk_size
        self._evaluations_per_text = self._evaluation_count / self._finished_count
        self.start_chunk(0)
        self.add_evaluations(0)

    def close(self) -> None:
        """Remove the bar from the terminal."""
        self._bar.close()


class Checkpoint:
    """Saves the work of an unfinished chunk every SAVE_INTERVAL_SECONDS.

    That is the results of its finished texts, and the scorer's new memo entries. A job is
    deterministic, so after `restore_memo` it repeats its requests without evaluating the model.
    The clock decides only when to write, and never what is computed.

    Args:
        store: Where to write; with None, nothing is saved.
        key: The key of the memo entries in `store`.
        clock: Returns a time in seconds.
    """

    def __init__(self, store: SQLiteStore | None, key: bytes, clock: Callable[[], float]) -> None:
        self._store, self._key, self._clock = store, key, clock
        self._memo_entries: dict[bytes, np.ndarray] = {}
        self._results: dict[bytes, np.ndarray] = {}
        self._save_time = clock()

    def restore_memo(self, scorer: Scorer) -> None:
        """Give `scorer` the evaluations that an interrupted run saved."""
        stored = self._store.read_arrays([self._key]) if self._store else {}
        self._memo_entries = {key.tobytes(): logits for key, logits in stored.get(self._key, [])}
        scorer.memo.update(self._memo_entries)

    def add_evaluations(self, memo_entries: Mapping[bytes, np.ndarray]) -> None:
        """Record new memo entries, and save if that is due."""
        self._memo_entries.update(memo_entries)
        if self._clock() - self._save_time >= SAVE_INTERVAL_SECONDS:
            self.save()

    def add_result(self, key: bytes, array: np.ndarray) -> None:
        """Record one text's result, for the next save."""
        self._results[key] = array

    def finish_chunk(self) -> None:
        """Save the chunk's results, which replace its evaluations."""
        self._memo_entries = {}
        self.save()

    def save(self) -> None:
        """Write everything that is recorded, in one transaction."""
        if self._store:
            class_count = len(next(iter(self._memo_entries.values()), ()))
            dtype = [("key", "V16"), ("logits", float, (class_count,))]
            records = np.array(list(self._memo_entries.items()), dtype)
            self._store.write_arrays(self._results | {self._key: records})
        self._results, self._save_time = {}, self._clock()


@contextmanager
def track_evaluations(scorer: Scorer, bar: ProgressBar, checkpoint: Checkpoint) -> Iterator[None]:
    """Report the scorer's batches inside the context, and save them if it ends in an exception."""

    def report_batch(memo_entries: Mapping[bytes, np.ndarray]) -> None:
        bar.add_evaluations(len(memo_entries))
        checkpoint.add_evaluations(memo_entries)

    checkpoint.restore_memo(scorer)
    previous_callback, scorer.on_progress = scorer.on_progress, report_batch
    try:
        yield
    except BaseException:
        checkpoint.save()
        raise
    finally:
        scorer.on_progress = previous_callback
        bar.close()

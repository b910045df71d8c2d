"""Published results: Parquet shards that hold ids, hashes and numbers, and no text.

A shard directory has the weights, and its sibling `<name>-logits` the logits of the texts that
the metrics evaluate. A shard's key, unlike the SQLite cache's, omits the estimator's version:
every version estimates the same quantities to the same tolerance.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from excode_utils.atomic_io import write_atomically
from excode_utils.attribution.jobs import EstimatorJob
from excode_utils.attribution.results import WordWeights, pack_weights
from excode_utils.config import BUILTIN_METHODS
from excode_utils.corpus.datasets import get_bundled_path
from excode_utils.errors import InputError
from excode_utils.inference.cache import Job, JSONValue, LogitsJob, ResultCache, compute_entry_keys
from excode_utils.inference.scorer import Scorer

SENTENCES_PER_SHARD = 40


def get_bundled_shard_directory() -> Path:
    """Return the directory of the paper's study on SAIL 2017."""
    return get_bundled_path("sample").with_name("attributions") / "sail2017"


def _get_logits_directory(directory: Path) -> Path:
    return directory.with_name(f"{directory.name}-logits")


def _shorten_key(key: bytes) -> int:
    return int.from_bytes(key[:8], signed=True)


def _read_shards(directories: Iterable[Path]) -> list[pd.DataFrame]:
    tables = []
    for path in (path for d in directories for path in sorted(d.glob("[!.]*.parquet"))):
        try:
            tables.append(pd.read_parquet(path).set_index("key"))
        except (ValueError, KeyError) as error:
            raise InputError(f"The shard {path} is damaged: restore or delete it.") from error
    return tables


def _write_shard(directory: Path, table: pd.DataFrame) -> None:
    """Write `table` under a name derived from its keys, so that machines never collide."""
    name = blake2b(table["key"].to_numpy().tobytes(), digest_size=8).hexdigest()
    with write_atomically(directory / f"{name}.parquet") as temporary_path:
        table.to_parquet(
            temporary_path,
            index=False,
            compression="zstd",
            use_dictionary=list(table.select_dtypes(exclude="number")),
            column_encoding={"key": "DELTA_BINARY_PACKED"},
            use_byte_stream_split=list(table.select_dtypes("floating")),
        )


@dataclass(frozen=True)
class _VersionlessJob(EstimatorJob):
    def get_key(self) -> Mapping[str, JSONValue]:
        return self.config.model_dump() | {"targets": self.target_class_indices}


def _compute_weight_keys(job: EstimatorJob, scorer: Scorer, texts: Iterable[str]) -> dict[str, int]:
    shard_job = _VersionlessJob(job.config, job.target_class_indices)
    keys = compute_entry_keys(scorer.model_hash, shard_job, texts)
    return {text: _shorten_key(key) for text, key in keys.items()}


def _convert_to_rows(records: np.ndarray, classes: Sequence[object]) -> pd.DataFrame:
    """Flatten one text's `pack_weights` records, in the order (method, position, label)."""
    index = pd.MultiIndex.from_product(
        [BUILTIN_METHODS, range(len(records)), list(map(str, classes))],
        names=["method", "position", "label"],
    )
    values = np.concatenate([records[method].ravel() for method in BUILTIN_METHODS])
    return (
        pd.DataFrame(values, index, dtype="float32")
        .assign(
            predicted=str(classes[records["predicted_index"][0, 0]]),
            converged=bool(records["is_converged"].all()),
        )
        .reset_index()
    )


def _convert_to_records(rows: pd.DataFrame, classes: Sequence[object]) -> np.ndarray:
    rows = rows.drop_duplicates(["method", "position", "label"])  # Repeated texts share a key.
    values = rows[list(WordWeights._fields)].to_numpy(float).T
    by_method = values.reshape(2, len(BUILTIN_METHODS), -1, len(classes)).swapaxes(0, 1)
    weights = {m: WordWeights(*v) for m, v in zip(BUILTIN_METHODS, by_method, strict=True)}
    predicted_index = list(map(str, classes)).index(rows["predicted"].iloc[0])
    return pack_weights(weights, predicted_index, rows["converged"].iloc[0])


class ShardedCache(ResultCache):
    """A `ResultCache` that looks in published shards first, and can publish its own results.

    Args:
        path: The SQLite file, as for `ResultCache`.
        cluster: As for `ResultCache`.
        output_directory: Where to publish. It is read as well as the bundled shards.
        rows: `id, text` of the corpus.
    """

    def __init__(
        self, path: Path | None, cluster: str, output_directory: Path | None, rows: pd.DataFrame
    ) -> None:
        super().__init__(path, cluster)
        self._output_directory, self._rows = output_directory, rows
        self._directories = list(filter(None, [get_bundled_shard_directory(), output_directory]))
        self.sources.insert(0, self)

    @cached_property
    def _logits(self) -> dict[int, np.ndarray]:
        tables = _read_shards(map(_get_logits_directory, self._directories))
        return {
            key: logits
            for table in tables
            for key, logits in zip(table.index.tolist(), table.to_numpy(float), strict=True)
        }

    def read_arrays(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """Return the published logits of those `keys` that have some."""
        arrays = {key: self._logits.get(_shorten_key(key)) for key in keys}
        return {key: logits for key, logits in arrays.items() if logits is not None}

    def score_groups(
        self, scorer: Scorer, groups: Sequence[Sequence[str]], description: str
    ) -> list[np.ndarray]:
        results = super().score_groups(scorer, groups, description)
        texts = [text for group in groups for text in group]
        if self._output_directory and texts:
            keys = compute_entry_keys(scorer.model_hash, LogitsJob(description), texts, False)
            pairs = zip((_shorten_key(keys[t]) for t in texts), np.vstack(results), strict=True)
            if new := {key: logits for key, logits in pairs if key not in self._logits}:
                table = pd.DataFrame(list(new.values()), dtype="float32").add_prefix("logit_")
                directory = _get_logits_directory(self._output_directory)
                _write_shard(directory, table.assign(key=list(new)).sort_values("key"))
                self._logits.update(new)
        return results

    def read_weights(
        self, job: EstimatorJob, scorer: Scorer, texts: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return the job's array for each of `texts` that is published."""
        text_by_key = {key: text for text, key in _compute_weight_keys(job, scorer, texts).items()}
        return {
            text_by_key[key]: _convert_to_records(rows, scorer.classes)
            for table in _read_shards(self._directories)
            for key, rows in table[table.index.isin(list(text_by_key))].groupby("key")
        }

    def map(self, job: Job, scorer: Scorer, texts: Sequence[str]) -> list[np.ndarray]:
        if not isinstance(job, EstimatorJob):
            return super().map(job, scorer, texts)
        results = self.read_weights(job, scorer, texts)
        pending = [text for text in dict.fromkeys(texts) if text not in results]
        new_results = self._generate_results(job, scorer, pending)
        for batch in map(dict, batched(new_results, SENTENCES_PER_SHARD, strict=False)):
            if self._output_directory:
                self._publish_weights(self._output_directory, job, scorer, batch)
            results |= batch
        return [results[text] for text in texts]

    def _publish_weights(
        self, directory: Path, job: EstimatorJob, scorer: Scorer, results: Mapping[str, np.ndarray]
    ) -> None:
        """Write one shard. A text without words has no rows, and a truncated one no `id`."""
        keys = _compute_weight_keys(job, scorer, results)
        rows = self._rows[self._rows["text"].isin(list(results))]
        ids = rows.groupby("text")["id"].agg(list)
        tables = [
            _convert_to_rows(records, scorer.classes).assign(id=row_id, key=keys[text])
            for text, records in results.items()
            for row_id in ids.get(text, [None])
            if records.size
        ]
        if tables:
            _write_shard(directory, pd.concat(tables, ignore_index=True).astype({"id": "Int64"}))

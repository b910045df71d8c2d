"""Persistent storage of arrays under binary keys."""

import ast
import sqlite3
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import lru_cache
from itertools import batched, count
from pathlib import Path
from typing import Protocol

import numpy as np

KEYS_PER_QUERY = 10_000
LOCK_TIMEOUT_SECONDS = 60
SCHEMA = """CREATE TABLE IF NOT EXISTS entries
    (key BLOB PRIMARY KEY, value BLOB, checksum INTEGER) WITHOUT ROWID"""
# Its keys cannot be derived from today's jobs, and it holds texts.
FORMAT_1_SCHEMA = "CREATE TABLE results (job, text, array, PRIMARY KEY (job, text))"


class ResultSource(Protocol):
    """Read access to stored results."""

    def read_arrays(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """Return the array of each key that is present."""


# np.save and np.load parse a header for every array, which is too slow for a million small ones.
@lru_cache
def _format_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    return repr((np.lib.format.dtype_to_descr(dtype), shape)).encode() + b"\n"


@lru_cache
def _parse_header(header: bytes) -> tuple[np.dtype, tuple[int, ...]]:
    descriptor, shape = ast.literal_eval(header.decode())
    return np.lib.format.descr_to_dtype(descriptor), shape


def _encode_row(key: bytes, array: np.ndarray) -> tuple[bytes, bytes, int]:
    value = _format_header(array.dtype, array.shape) + array.tobytes()
    return key, value, zlib.crc32(key + value)


def _decode_array(value: bytes) -> np.ndarray:
    header, _, data = value.partition(b"\n")
    dtype, shape = _parse_header(header)
    return np.frombuffer(data, dtype).reshape(shape).copy()


class SQLiteStore:
    """A writable `ResultSource` in the SQLite file at `path`.

    An entry with a wrong checksum counts as absent. A corrupt file is renamed and replaced.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def read_arrays(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """Return the array of each key that is present."""
        sorted_keys = sorted(keys)

        def select_rows(connection: sqlite3.Connection) -> dict[bytes, np.ndarray]:
            arrays = {}
            for batch in batched(sorted_keys, KEYS_PER_QUERY, strict=False):
                query = f"SELECT * FROM entries WHERE key IN ({','.join('?' * len(batch))})"
                for key, value, checksum in connection.execute(query, batch):
                    if isinstance(value, bytes) and zlib.crc32(key + value) == checksum:
                        arrays[key] = _decode_array(value)
            return arrays

        return self._run_transaction(select_rows)

    def write_arrays(self, arrays: Mapping[bytes, np.ndarray]) -> None:
        """Store `arrays` in one transaction."""
        rows = [_encode_row(key, arrays[key]) for key in sorted(arrays)]
        statement = "REPLACE INTO entries VALUES (?, ?, ?)"
        self._run_transaction(lambda connection: connection.executemany(statement, rows))

    def _run_transaction[T](
        self, operation: Callable[[sqlite3.Connection], T], recover: bool = True
    ) -> T:
        try:
            with (
                closing(sqlite3.connect(self.path, timeout=LOCK_TIMEOUT_SECONDS)) as connection,
                connection,
            ):
                if (FORMAT_1_SCHEMA,) in connection.execute(
                    "SELECT sql FROM sqlite_schema"
                ).fetchall():
                    connection.executescript("DROP TABLE IF EXISTS results; VACUUM")
                connection.execute(SCHEMA)
                return operation(connection)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            # Operational errors are those of the environment: a full disk, a lock, permissions.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
            is_environmental = (
                isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR
            )
            if is_environmental or not recover:
                raise OSError(f"Cannot keep results in {self.path}: {error}") from error
            candidates = (Path(f"{self.path}.damaged-{index}") for index in count(1))
            backup_path = self.path.rename(next(path for path in candidates if not path.exists()))
            warnings.warn(
                f"The cache {self.path} is damaged ({error}). It was moved to {backup_path.name},"
                " and its results are computed again.",
                stacklevel=2,
            )
        return self._run_transaction(operation, recover=False)

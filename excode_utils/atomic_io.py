"""Atomic writes of files and directories."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _sync_path(path: Path) -> None:
    if os.name == "posix":  # Windows cannot fsync a directory or a read-only descriptor.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path`, and rename it to `path` if the block succeeds.

    The block may create a file or a directory. If the process is killed or the disk is full,
    `path` keeps its previous content. A pipe or a device is yielded itself, and not replaced.
    """
    path = Path(path)
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name}.partial-"
    for stale_path in path.parent.glob(glob.escape(prefix) + "*"):
        remove_path(stale_path)
    # A rename cannot replace a non-empty directory, so the old one is first renamed to a backup.
    backup_path = path.with_name(f".{path.name}.replaced")
    if backup_path.exists() and not path.exists():
        backup_path.rename(path)
    remove_path(backup_path)

    temporary_path = path.with_name(prefix + token_hex(4) + path.suffix)
    try:
        yield temporary_path
        for written_path in [*temporary_path.rglob("*"), temporary_path]:
            _sync_path(written_path)
        if temporary_path.is_dir() and path.is_dir():
            path.rename(backup_path)
        temporary_path.replace(path)
        _sync_path(path.parent)
        remove_path(backup_path)
    finally:
        remove_path(temporary_path)

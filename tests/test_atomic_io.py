import os
import subprocess
import sys

import pytest

from excode_utils.atomic_io import write_atomically


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_a_file_appears_only_when_complete(tmp_path):
    path = tmp_path / "new" / "scores.csv"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("complete")
        assert (temporary_path.parent, temporary_path.suffix) == (path.parent, ".csv")
        assert not path.exists()
    assert path.read_text() == "complete"
    assert list_names(path.parent) == ["scores.csv"]


@pytest.mark.skipif(os.name != "posix", reason="needs a file size limit")
def test_a_write_that_fails_midway_keeps_the_old_file(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("old")
    script = (
        "import resource, sys; from excode_utils.atomic_io import write_atomically\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        "with write_atomically(sys.argv[1]) as path:\n"
        "    try: path.write_text('new' * 1000)\n"
        "    finally: print(path.stat().st_size)"
    )
    process = subprocess.run([sys.executable, "-Bc", script, path], capture_output=True, text=True)
    assert process.stdout == "1000\n"  # bytes that reached the disk before the failure
    assert "File too large" in process.stderr
    assert path.read_text() == "old"
    assert list_names(tmp_path) == ["scores.csv"]


def test_a_directory_replaces_a_directory(tmp_path):
    for name in ["old", "new"]:
        with write_atomically(tmp_path / "model") as temporary_path:
            temporary_path.mkdir()
            (temporary_path / name).touch()
    assert list_names(tmp_path) == ["model"]
    assert list_names(tmp_path / "model") == ["new"]


def test_a_file_never_replaces_a_directory(tmp_path):
    (tmp_path / "mine" / "work").mkdir(parents=True)
    with (
        pytest.raises(OSError, match="mine"),
        write_atomically(tmp_path / "mine") as temporary_path,
    ):
        temporary_path.touch()
    assert list_names(tmp_path / "mine") == ["work"]


def test_the_partial_file_of_a_killed_writer_is_removed(tmp_path):
    path = tmp_path / "scores[1].csv"
    script = (
        "import os, sys; from excode_utils.atomic_io import write_atomically\n"
        "with write_atomically(sys.argv[1]) as path: path.touch(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", script, path])
    assert len(list_names(tmp_path)) == 1 and not path.exists()
    with write_atomically(path) as temporary_path:
        temporary_path.touch()
    assert list_names(tmp_path) == [path.name]


def test_the_backup_of_an_interrupted_replacement_is_restored(tmp_path):
    (tmp_path / ".model.replaced" / "old").mkdir(parents=True)
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "model"):
        raise KeyboardInterrupt
    assert list_names(tmp_path / "model") == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")
def test_links_and_pipes_are_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    with write_atomically(tmp_path / "link") as temporary_path:
        temporary_path.write_text("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_text() == "new"
    os.mkfifo(tmp_path / "pipe")
    with write_atomically(tmp_path / "pipe") as temporary_path:
        assert temporary_path.is_fifo()

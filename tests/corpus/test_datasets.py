import hashlib
import os
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

from excode_utils.corpus import datasets, load_corpus
from excode_utils.errors import InputError

FILE, CONTENT = "hinglid/validation.txt", b"haan\tHI\n"
requires_real_data = pytest.mark.skipif(
    not os.environ.get("EXCODE_DATA"), reason="needs the real data"
)


@pytest.fixture
def served_file(tmp_path, monkeypatch):
    """The path of a file that a local mock of the download host serves."""
    path = tmp_path / "host" / datasets.SOURCES["hinglid"][0] / "validation.txt"
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(datasets, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setitem(datasets.CHECKSUMS, FILE, hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("EXCODE_DATA", raising=False)
        yield path
        server.shutdown()


def test_download_is_announced_once_and_cached(served_file, capsys):
    assert datasets.fetch_data_file(FILE).read_bytes() == CONTENT
    assert "CC BY-NC-SA" in capsys.readouterr().err
    served_file.unlink()
    assert datasets.fetch_data_file(FILE).read_bytes() == CONTENT
    assert not capsys.readouterr().err


def test_corrupt_cache_entry_is_downloaded_again(served_file):
    datasets.fetch_data_file(FILE).write_bytes(b"half")
    assert datasets.fetch_data_file(FILE).read_bytes() == CONTENT


def test_checksum_mismatch_is_rejected(served_file, tmp_path):
    served_file.write_bytes(b"changed")
    with pytest.raises(InputError, match="wrong checksum"):
        datasets.fetch_data_file(FILE)
    assert not list((tmp_path / "cache" / "hinglid").iterdir())


def test_failed_download_has_recovery_hint(served_file):
    served_file.unlink()
    with pytest.raises(InputError, match=r"save http.*validation\.txt.*EXCODE_DATA"):
        datasets.fetch_data_file(FILE)


def test_excode_data_takes_precedence(served_file, tmp_path, monkeypatch):
    monkeypatch.setenv("EXCODE_DATA", str(tmp_path / "mine"))
    with pytest.raises(InputError, match="not a directory"):
        datasets.fetch_data_file(FILE)
    (tmp_path / "mine" / "hinglid").mkdir(parents=True)
    (tmp_path / "mine" / FILE).touch()
    assert datasets.fetch_data_file(FILE) == tmp_path / "mine" / FILE


def test_every_named_file_has_checksum_and_source():
    files = {path for splits in datasets.SPLIT_FILES.values() for path in splits.values()}
    assert files | {datasets.SENTIMIX_TEST_LABELS, datasets.BULLYEXPLAIN_FILE} <= set(
        datasets.CHECKSUMS
    )
    assert {path.split("/")[0] for path in datasets.CHECKSUMS} == set(datasets.SOURCES)


@requires_real_data
@pytest.mark.parametrize(
    ("name", "sizes", "classes"),
    [
        ("sail2017", [10_080, 1_260, 1_261], 3),
        ("sail2017-devanagari", [10_079, 1_260, 1_262], 3),
        ("sentimix", [13_999, 3_000, 3_000], 3),
        ("tamil", [11_335, 1_260, 3_149], 5),
    ],
)
def test_named_dataset_sizes(name, sizes, classes):
    corpus = load_corpus(name)
    assert corpus.groupby("split", sort=False).size().tolist() == sizes
    assert corpus.label.nunique(dropna=False) == classes


@requires_real_data
def test_sail_matches_source_files_and_paper_sizes():
    corpus = load_corpus("sail2017")
    for split, relative_path in datasets.SPLIT_FILES["sail2017"].items():
        lines = datasets.fetch_data_file(relative_path).read_text("utf-8").split("\n")[:-1]
        texts = corpus.text[corpus.split == split].tolist()
        assert texts == [line.split("\t")[0].strip() for line in lines]
        usable = [text for text in texts if re.search(r"\w", text) and text != "NA"]
        assert len(usable) == datasets.PAPER_SIZES[split]

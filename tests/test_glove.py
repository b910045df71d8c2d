import gzip
import hashlib
import io
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pooch
import pytest

from excode_utils import glove
from excode_utils.errors import InputError
from excode_utils.glove import glove_vocabulary, tag_by_glove

VECTORS = gzip.compress(b"2 1\nthe 0.1\nhai 0.2\n", mtime=0)
DEFAULT_URL = glove.URL_TEMPLATE.format(name=glove.DEFAULT_NAME)


@pytest.fixture(autouse=True)
def mock_downloads(monkeypatch, tmp_path):
    """Response bodies by URL, so that no test reaches the network."""
    files = {}

    def fetch(self, url, output, cache):
        if url not in files:
            raise ConnectionError
        Path(output).write_bytes(files[url])

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", fetch)
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.delenv("EXCODE_DATA", raising=False)
    return files


@pytest.mark.parametrize(
    "content", ["the\nHai\n\n,\n", "the 0.1 -2\r\nhai 3 4\r\n, 5 6", "3 1\nthe 1\nhai 2\n, 3\n"]
)
def test_word_lists_and_vector_files_give_the_same_words(tmp_path, content):
    (tmp_path / "glove.txt").write_text(content)
    assert glove_vocabulary(str(tmp_path / "glove.txt")) == {"the", "hai", ","}


def test_excode_data_takes_precedence(tmp_path, monkeypatch):
    (tmp_path / "glove").mkdir()
    (tmp_path / "glove" / "glove_words.txt").write_text("the\n")
    monkeypatch.setenv("EXCODE_DATA", str(tmp_path))
    assert glove_vocabulary() == {"the"}


def test_download_is_cached_and_stdout_is_empty(mock_downloads, monkeypatch, capsys):
    monkeypatch.setattr(glove, "DEFAULT_CHECKSUM", hashlib.md5(VECTORS).hexdigest())
    mock_downloads[DEFAULT_URL] = VECTORS
    assert glove_vocabulary() == {"the", "hai"}
    mock_downloads.clear()
    assert glove_vocabulary() == {"the", "hai"}
    assert capsys.readouterr().out == ""


def test_failed_download_has_recovery_hint(mock_downloads):
    with pytest.raises(
        InputError, match=r"ConnectionError.*save https.*`glove`.*glove\.6B\.50d\.txt"
    ):
        glove_vocabulary()
    mock_downloads[DEFAULT_URL] = VECTORS
    with pytest.raises(InputError, match="wrong checksum"):
        glove_vocabulary()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("missing.txt", None),
        ("empty.txt", b"\n"),
        ("binary.zip", b"PK\x03\x04\xff\xfe"),
        ("cut.gz", gzip.compress(b"the 0.1\n" * 99, mtime=0)[:-9]),
    ],
)
def test_unreadable_file_error_names_the_path(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        glove_vocabulary(str(tmp_path / name))


def test_tagging_folds_case_and_skips_non_lexical_words():
    tags = tag_by_glove(["GOOD hai bakwaas !!", "@asha 42 😀 www.example.org"], {"good", "hai"})
    assert tags["id"].tolist() == [0] * 4 + [1] * 4
    assert tags["language"].tolist() == ["english", "english", "mixed"] + ["other"] * 5


def test_path_as_vocabulary_raises():
    with pytest.raises(InputError, match="glove_vocabulary"):
        tag_by_glove(["love"], "glove.txt")


@pytest.fixture
def keyed_vectors():
    vectors = pytest.importorskip("gensim.models").KeyedVectors(5)
    vectors.add_vectors(["The", "hai", "अच्छा"], np.random.default_rng(0).normal(size=(3, 5)))
    return vectors


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", ["vectors.w2v", "vectors.gz"])
def test_word2vec_files_written_by_gensim(keyed_vectors, tmp_path, name, binary):
    keyed_vectors.save_word2vec_format(str(tmp_path / name), binary=binary)
    assert glove_vocabulary(tmp_path / name) == {"the", "hai", "अच्छा"}


def test_truncated_binary_file_raises(keyed_vectors, tmp_path):
    path = tmp_path / "vectors.bin"
    keyed_vectors.save_word2vec_format(str(path), binary=True)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"vectors\.bin"):
        glove_vocabulary(path)


def test_gensim_data_name_downloads_only_the_vectors(
    keyed_vectors, mock_downloads, tmp_path, monkeypatch
):
    downloader = pytest.importorskip("gensim.downloader")
    keyed_vectors.save_word2vec_format(str(tmp_path / "vectors.gz"), binary=True)
    content = (tmp_path / "vectors.gz").read_bytes()
    catalogue = {"models": {"word2vec-tiny-5": {"checksum": hashlib.md5(content).hexdigest()}}}
    monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path))
    monkeypatch.setattr(
        downloader, "urlopen", lambda url: io.BytesIO(json.dumps(catalogue).encode())
    )
    monkeypatch.delattr(downloader, "_download")  # the route that fetches an __init__.py
    mock_downloads[glove.URL_TEMPLATE.format(name="word2vec-tiny-5")] = content
    assert glove_vocabulary("word2vec-tiny-5") == {"the", "hai", "अच्छा"}
    with pytest.raises(InputError, match=r"neither a file.*word2vec-tiny-5"):
        glove_vocabulary("word2vec-unknown")


def test_missing_gensim_error_names_the_extra(tmp_path, monkeypatch):
    for module in ("gensim", "gensim.models", "gensim.downloader"):
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "vectors.bin").write_bytes(b"1 2\nthe " + np.ones(2, np.float32).tobytes())
    for source in ("glove-twitter-25", tmp_path / "vectors.bin"):
        with pytest.raises(InputError, match=r"excode-mixed\[gensim\]"):
            glove_vocabulary(source)


def test_pickle_is_rejected(tmp_path):
    (tmp_path / "vectors.kv").write_bytes(pickle.dumps({"the": [0.1]}))
    with pytest.raises(InputError, match="pickle"):
        glove_vocabulary(tmp_path / "vectors.kv")

"""The paper's tagging rule: a word is code-mixed if it is not in an embedding vocabulary."""

import gzip
import os
import re
import zlib
from collections.abc import Container, Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pandas as pd

from excode_utils.corpus.datasets import download_file
from excode_utils.errors import InputError
from excode_utils.languages import build_word_frame

URL_TEMPLATE = "https://github.com/piskvorky/gensim-data/releases/download/{name}/{name}.gz"
# The default's checksum is copied from the gensim-data catalogue, so that it needs no gensim.
DEFAULT_NAME = "glove-wiki-gigaword-50"
DEFAULT_CHECKSUM = "c289bc5d7f2f02c6dc9f2f9b67641813"
RECOVERY_HINT = (
    "Get glove.6B.50d.txt from https://nlp.stanford.edu/projects/glove/ and give its path, "
    "or save it as $EXCODE_DATA/glove/glove_words.txt."
)
_GENSIM_DATA_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")


def _import_gensim(module: str, purpose: str) -> ModuleType:
    try:
        return import_module(f"gensim.{module}")
    except ImportError as error:
        raise InputError(
            f"{purpose} requires gensim: pip install 'excode-mixed[gensim]', "
            "or conda install -c conda-forge gensim."
        ) from error


def _look_up_checksum(name: str) -> str:
    """Return the MD5 digest that the gensim-data catalogue lists for the vectors `name`."""
    downloader = _import_gensim("downloader", f"{name} is not a file; a gensim-data name")
    try:
        models = downloader.info(show_only_latest=False)["models"]
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the gensim-data catalogue: {error}") from error
    if name not in models:
        names = ", ".join(sorted(model for model in models if not model.startswith("_")))
        raise InputError(f"{name} is neither a file nor one of gensim-data's vectors: {names}.")
    return models[name]["checksum"]


def _download_vectors(name: str) -> Path:
    # gensim.downloader.load is not used: it downloads and executes an __init__.py.
    is_default = name == DEFAULT_NAME
    return download_file(
        URL_TEMPLATE.format(name=name),
        f"md5:{DEFAULT_CHECKSUM if is_default else _look_up_checksum(name)}",
        f"glove/{name}.gz",
        notice="GloVe 6B (Pennington et al. 2014), under the PDDL."
        if is_default
        else "vectors from gensim-data, whose catalogue states their licence.",
        recovery_hint=f"and give its path as `glove`. Or: {RECOVERY_HINT}",
    )


def _resolve_source(source: str | Path | None) -> Path:
    if source is None:
        data_directory = os.environ.get("EXCODE_DATA", "")
        path = Path(data_directory).expanduser() / "glove" / "glove_words.txt"
        return path if data_directory and path.is_file() else _download_vectors(DEFAULT_NAME)
    path = Path(source).expanduser()
    is_name = isinstance(source, str) and _GENSIM_DATA_NAME.fullmatch(source)
    return _download_vectors(path.name) if is_name and not path.exists() else path


def _is_text_vector(line: bytes, dimension: int) -> bool:
    """Return whether `line` is a word followed by `dimension` decimal numbers."""
    values = line.split()[1:][-dimension:]
    return len(values) == dimension and all(re.fullmatch(rb"[-+.\deE]+", v) for v in values)


def _read_words(path: Path) -> list[str]:
    """Return the words of a word list, a GloVe file, or a text or binary word2vec file."""
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "rb") as file:
        first_line, second_line = file.readline(10**6), file.readline(10**6)
    if first_line.startswith(b"\x80"):
        raise ValueError("it is a pickle, which could run code; use save_word2vec_format")
    # word2vec files start with the word count and the dimension.
    header = re.fullmatch(rb"(?:\xef\xbb\xbf)?\d+ +(\d+)\s*", first_line)
    if header and second_line and not _is_text_vector(second_line, int(header[1])):
        keyed_vectors = _import_gensim("models", "A binary word2vec file").KeyedVectors
        return keyed_vectors.load_word2vec_format(
            str(path.resolve()), binary=True, unicode_errors="replace"
        ).index_to_key
    with open_file(path, "rt", encoding="utf-8-sig") as text_file:
        words = [word for line in text_file for word in line.split(maxsplit=1)[:1]]
    return words[1:] if header else words


def glove_vocabulary(source: str | Path | None = None) -> frozenset[str]:
    """Return the case-folded vocabulary of a set of word vectors.

    Args:
        source: The path of a word list, a GloVe file or a word2vec file (text or binary), plain
            or `.gz`; or the name of gensim-data vectors. The default is
            `$EXCODE_DATA/glove/glove_words.txt` if it exists, else `glove-wiki-gigaword-50`.

    Raises:
        InputError: The source is unreadable or a pickle, or it requires gensim (binary files,
            and names other than the default) and gensim is not installed.
    """
    path = _resolve_source(source)
    try:
        words = _read_words(path)
    except (OSError, EOFError, ValueError, MemoryError, zlib.error) as error:
        raise InputError(f"Cannot read words from {path} ({error}). {RECOVERY_HINT}") from error
    if not words:
        raise InputError(f"There are no words in {path}. {RECOVERY_HINT}")
    return frozenset(word.casefold() for word in words if word)


def tag_by_glove(texts: str | Iterable[str], vocabulary: Container[str]) -> pd.DataFrame:
    """Return the table of `tag_languages`, with `mixed` for each out-of-vocabulary word."""
    if isinstance(vocabulary, str):
        raise InputError("The vocabulary is a set of words: read one with glove_vocabulary(path).")
    tags = build_word_frame(texts)
    missing = [word for word in tags["word"].unique() if word.casefold() not in vocabulary]
    tags.loc[tags["word"].isin(missing) & (tags["language"] != "other"), "language"] = "mixed"
    return tags

"""Locate the named data sets' files: bundled, under EXCODE_DATA, or downloaded and cached."""

import os
import sys
from pathlib import Path

from excode_utils.errors import InputError

PAPER_SIZES = {"train": 10_055, "validation": 1_256, "test": 1_257}  # of SAIL 2017

BUNDLED_NAMES = ("sample", "contrast")
NAMES = (*BUNDLED_NAMES, "sail2017", "sail2017-devanagari", "sentimix", "tamil", "bullyexplain")
SPLIT_FILES = {
    "sail2017": {s: f"sail2017/Processed_Data/Romanized/{s}.txt" for s in PAPER_SIZES},
    "sail2017-devanagari": {s: f"sail2017/Processed_Data/Devanagari/{s}.txt" for s in PAPER_SIZES},
    "sentimix": {
        "train": "sentimix/Hinglish_train_14k_split_conll.txt",
        "validation": "sentimix/Hinglish_dev_3k_split_conll.txt",
        "test": "sentimix/Hinglish_test_unalbelled_conll_updated.txt",
    },
    "tamil": {
        "train": "tamil/tamil_train.tsv",
        "validation": "tamil/tamil_dev.tsv",
        "test": "tamil/tamil_test_answer.tsv",
    },
}
SENTIMIX_TEST_LABELS = "sentimix/Hinglish_test_labels.txt"
BULLYEXPLAIN_FILE = "bullyexplain/BullyExplain.xlsx"

HOST = "https://raw.githubusercontent.com"
# Directory -> (GitHub repository/commit/path, notice of terms).
SOURCES = {
    "sail2017": (
        "lingualytics/py-lingualytics/d52391d38264013401fa6019fba7dd08329dd151/datasets/SAIL_2017",
        "SAIL 2017 (Patra, Das and Das 2018). This is a third party's copy: the organisers ask "
        "users to sign a copyright form.",
    ),
    "sentimix": (
        "guptaanuj166/Hinglish-Sentiment-Analysis/a5ec188b1ee8b809dbef0ef50dd08ca21aa36013",
        "SentiMix, SemEval-2020 Task 9 (Patwa et al. 2020). This is a third party's copy: check "
        "the organisers' terms.",
    ),
    "tamil": (
        "oligoglot/theedhum-nandrum/9fcb087a7486120b307ad13df850e239b0de046e/resources/data",
        "Dravidian-CodeMix, FIRE 2020 (Chakravarthi et al. 2020). This is a third party's copy: "
        "check the organisers' terms.",
    ),
    "bullyexplain": (
        "Jhaprince/BullyExplain/a119d9cc1614e39b1590bfc4aa0432e89e181450/Dataset",
        "BullyExplain (Maity et al. 2023). No licence is stated, and the tweets are abusive.",
    ),
    "hinglid": (
        "l3cube-pune/code-mixed-nlp/085a188b858ffc424cd0489e597fd105191597b9/L3Cube-HingLID",
        "L3Cube-HingLID (Nayak and Joshi 2022), under CC BY-NC-SA 4.0: non-commercial use only.",
    ),
}
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
CHECKSUMS = {
    line.split()[1]: line.split()[0]
    for line in (_PACKAGE_DIRECTORY / "corpus" / "datasets.sha256").read_text().splitlines()
}


def get_bundled_path(name: str) -> Path:
    """Return the path of one of BUNDLED_NAMES, in an installed package or in a checkout."""
    installed = _PACKAGE_DIRECTORY / "data" / f"{name}.csv"
    return installed if installed.exists() else _PACKAGE_DIRECTORY.parent / "data" / f"{name}.csv"


def fetch_data_file(relative_path: str) -> Path:
    """Return the local path of a named set's file, downloading it if necessary.

    Args:
        relative_path: Path below EXCODE_DATA, such as 'hinglid/validation.txt'.
    """
    root = Path(os.environ["EXCODE_DATA"]).expanduser() if os.environ.get("EXCODE_DATA") else None
    if root and (root / relative_path).is_file():
        return root / relative_path
    if root and not root.is_dir():
        raise InputError(f"EXCODE_DATA is {root}, which is not a directory; correct or unset it")
    if relative_path not in CHECKSUMS:
        raise InputError(f"{relative_path} is not under EXCODE_DATA, and has no known download")
    directory, _, remote_path = relative_path.partition("/")
    source, notice = SOURCES[directory]
    destination = root / relative_path if root else f"DIR/{relative_path} and set EXCODE_DATA=DIR"
    return download_file(
        f"{HOST}/{source}/{remote_path}",
        CHECKSUMS[relative_path],
        relative_path,
        notice=f"{notice} Don't redistribute it.",
        recovery_hint=f"as {destination}",
    )


def download_file(
    url: str, checksum: str, relative_path: str, notice: str, recovery_hint: str
) -> Path:
    """Return the cached copy of `url`, downloading and verifying it if necessary.

    Args:
        checksum: SHA-256 digest, or 'md5:<digest>'.
        relative_path: Destination below the cache directory.
        notice: Terms of use, printed to stderr before a download.
        recovery_hint: Completes 'save <url> ...' in the InputError of a failed download.
    """
    import pooch

    target = pooch.os_cache("excode-mixed") / relative_path

    def announce_and_fetch(url: str, output: str, cache: object) -> None:
        # pooch calls this only when the cache has no copy with a matching checksum.
        print(f"Downloading {relative_path}: {notice}", file=sys.stderr)
        pooch.HTTPDownloader(timeout=30)(url, output, cache)

    pooch.get_logger().setLevel("WARNING")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        pooch.retrieve(url, checksum, target.name, target.parent, downloader=announce_and_fetch)
    except (OSError, ValueError) as error:
        cause = "wrong checksum" if "known hash" in str(error) else type(error).__name__
        raise InputError(
            f"could not download {relative_path} ({cause}); save {url} {recovery_hint}"
        ) from error
    return target

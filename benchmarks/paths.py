"""Time and peak memory of the paths other than corpus-wide explaining, each in a fresh process.

python benchmarks/paths.py MODEL
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from zlib import crc32

SENTENCE = "Gaane mast the lekin story bilkul bakwas aur acting bhi bahut weak"


def sample_words(count: int) -> list[str]:
    import numpy as np

    from excode_utils.corpus import load_corpus

    words = [word for word in " ".join(load_corpus("sample")["text"]).split() if word.isalpha()]
    return np.random.default_rng(0).choice(words, count).tolist()


def time_explanation(model: str, text: str) -> float:
    """Return the seconds of the first explanation after loading, including its set-up."""
    from excode_utils import explain
    from excode_utils.inference.scorer import Scorer

    scorer = Scorer(model)
    start = time.perf_counter()
    explain([text], scorer)
    return time.perf_counter() - start


def time_metrics(sentence_count: int) -> float:
    """Return the seconds of MAELOSD, its figure and the report, with random weights."""
    import numpy as np
    import pandas as pd

    from excode_utils import plots, tag_languages
    from excode_utils.config import BUILTIN_METHODS
    from excode_utils.evaluation import maelosd
    from excode_utils.evaluation.deletion import delete_ranked_words
    from excode_utils.inference.scorer import Scorer, compute_probabilities
    from excode_utils.report import write_report

    scorer = Scorer(
        lambda texts: compute_probabilities(
            np.array([[0, 1, crc32(t.encode()) % 9 / 4] for t in texts])
        )
    )
    texts = [
        " ".join(row) for row in np.reshape(sample_words(sentence_count * 15), (sentence_count, 15))
    ]
    sentences = pd.DataFrame(
        {"id": range(sentence_count), "split": "test", "text": texts, "predicted": 1}
    )
    tags = tag_languages(texts)
    method_classes = pd.DataFrame(
        [(m, c) for m in BUILTIN_METHODS for c in range(3)], columns=["method", "label"]
    )
    weights = (
        tags.drop(columns="language")
        .merge(method_classes, how="cross")
        .assign(predicted=1, stderr=0.0, truncated=False)
    )
    weights["weight"] = np.random.default_rng(0).normal(size=len(weights))

    start = time.perf_counter()
    words = maelosd.build_word_table(scorer, sentences, weights).merge(tags)
    ranks = maelosd.compute_paper_ranks(words, weights, words["language"] == "mixed")
    table = maelosd.summarize_outcomes(delete_ranked_words(scorer, words, ranks))
    with tempfile.TemporaryDirectory() as output_directory:
        plots.save(plots.figure1(table), Path(output_directory, "figure1"))
        ranking = maelosd.compute_vocabulary_weights(weights)
        write_report(
            Path(output_directory, "report.html"),
            title="",
            sentences=sentences,
            weights=weights,
            ranking=ranking,
        )
    return time.perf_counter() - start


def measure_command(name: str, *command: str | Path, prints_time: bool = False) -> None:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parent) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    elapsed_seconds = float(output) if prints_time else time.perf_counter() - start
    print(f"{name:45} {elapsed_seconds:8.2f} s {usage.ru_maxrss / 2**20:6.2f} GB", flush=True)


def main(model: str) -> None:
    model = str(Path(model).resolve()) if Path(model).exists() else model
    excode = Path(sys.executable).with_name("excode")
    measure_command("excode --help", excode, "--help")
    measure_command("import excode_utils", sys.executable, "-c", "import excode_utils")
    measure_command(
        "excode explain, 12 words, start to end", excode, "explain", "--model", model, SENTENCE
    )
    long_text = "' '.join(sample_words(500))"
    calls = {
        "explain, 12 words, once loaded": f"time_explanation({model!r}, SENTENCE)",
        "explain, 500 words, once loaded": f"time_explanation({model!r}, {long_text})",
        "MAELOSD, figure and report, 2,500 sentences": "time_metrics(2_500)",
        "MAELOSD, figure and report, 25,000 sentences": "time_metrics(25_000)",
    }
    for name, call in calls.items():
        measure_command(
            name, sys.executable, "-c", f"from paths import *; print({call})", prints_time=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

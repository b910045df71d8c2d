"""Plot functions. Each returns a matplotlib Figure, which notebooks display as a PNG."""

from excode_utils.plots.errors import error_words, shortcuts, slices
from excode_utils.plots.estimates import claims, figure1, intervals
from excode_utils.plots.sentences import interactions, sentence
from excode_utils.plots.study import confusion, corpus_overview, learning_curve
from excode_utils.plots.style import save
from excode_utils.plots.words import bars, ranking, waterfall

__all__ = [
    "bars",
    "claims",
    "confusion",
    "corpus_overview",
    "error_words",
    "figure1",
    "interactions",
    "intervals",
    "learning_curve",
    "ranking",
    "save",
    "sentence",
    "shortcuts",
    "slices",
    "waterfall",
]

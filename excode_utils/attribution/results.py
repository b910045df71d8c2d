"""The result type of every attribution method, and its form in the result cache."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class WordWeights(NamedTuple):
    """One method's weights for one text. Both arrays have shape (word, class)."""

    weight: np.ndarray
    stderr: np.ndarray


def pack_weights(
    weights_by_method: Mapping[str, WordWeights], predicted_index: int, is_converged: bool = True
) -> np.ndarray:
    """Return one structured array, indexed as `records[method]["weight"][word, class]`.

    The fields `predicted_index` and `is_converged` repeat those arguments in every record.
    """
    fields = [(name, float) for name in WordWeights._fields]
    shape = next(iter(weights_by_method.values())).weight.shape
    dtype = [("predicted_index", int), ("is_converged", bool)]
    records = np.empty(shape, [*dtype, *((method, fields) for method in weights_by_method)])
    records["predicted_index"], records["is_converged"] = predicted_index, is_converged
    for method, weights in weights_by_method.items():
        records[method]["weight"], records[method]["stderr"] = weights
    return records

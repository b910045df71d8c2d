import math
from itertools import islice

import numpy as np

from excode_utils.training.batching import generate_batches


def test_an_epoch_has_each_row_once_and_little_padding():
    lengths = np.random.default_rng(0).integers(3, 60, 1001)
    count = math.ceil(1001 / 8)
    batches = list(islice(generate_batches(lengths, 8, seed=0), 2 * count))
    for epoch in batches[:count], batches[count:]:
        assert sorted(np.concatenate(epoch)) == list(range(1001))
        assert sum(len(batch) * lengths[batch].max() for batch in epoch) < 1.1 * lengths.sum()
    assert set(map(tuple, batches[:count])) != set(map(tuple, batches[count:]))

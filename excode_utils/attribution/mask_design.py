"""The pool of masks that represents all 2ⁿ, and the order in which to evaluate them.

Both depend only on the number of words and the seed. So they are shared by all texts of one
length, and no result depends on the corpus's order or on rounding in the model's outputs.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import blas

from excode_utils.attribution.gaussian_process import GaussianProcess
from excode_utils.attribution.linear_maps import compute_weight_maps, enumerate_masks

ENUMERATED_WORD_LIMIT = 16  # Up to this length the pool has every mask.
MIN_POOL_SIZE, MAX_POOL_SIZE = 2**14, 2**ENUMERATED_WORD_LIMIT
MAX_POOL_ENTRIES = 2**23
DESIGN_SIZE = 8192
CANDIDATE_COUNT = 2048
UPDATE_BLOCK_SIZE = 128
FIXED_COST = 1.5  # An evaluation costs its number of kept words, plus this.
SHAP_OBJECTIVE_WEIGHT = 0.1  # LIME's error bound is the harder one to meet.
# Sampling favours small masks by this power of their cost: they are cheaper and less predictable.
COST_EXPONENT = 0.7


@lru_cache(maxsize=64)
def build_mask_pool(word_count: int, seed: int) -> np.ndarray:
    """Return distinct masks, (mask, word): all of them up to 16 words, and otherwise a sample.

    Rows 2i and 2i + 1 are complements, and rows 0 and 1 are the empty and the full mask. Every
    even-length prefix is a random sample, stratified evenly by the number of kept words.
    """
    rng = np.random.default_rng(seed)
    if word_count <= ENUMERATED_WORD_LIMIT:
        masks = enumerate_masks(word_count)[::2]
        masks = masks[rng.permutation(len(masks))]
        sizes = masks.sum(axis=1)
        strata = np.minimum(sizes, word_count - sizes)
        ranks = np.empty(len(masks))
        for stratum, count in enumerate(np.bincount(strata)):
            ranks[strata == stratum] = np.arange(count) + rng.random(count)
        # A pair from the middle stratum has two masks of one size, so it is drawn half as often.
        ranks *= np.where(2 * strata == word_count, 2, strata > 0)
        masks = masks[ranks.argsort()]
    else:
        pair_count = int(np.clip(MAX_POOL_ENTRIES // word_count, MIN_POOL_SIZE, MAX_POOL_SIZE)) // 2
        cycles = np.tile(np.arange(1, word_count), (pair_count // (word_count - 1) + 1, 1))
        sizes = np.append(0, rng.permuted(cycles, axis=1))[:pair_count]
        keys = rng.random((pair_count, word_count))
        masks = keys < np.sort(keys, axis=1)[np.arange(pair_count), sizes, None]
        masks ^= masks[:, :1].copy()  # Represent each pair by the mask without the first word.
        packed = np.packbits(masks, axis=1)
        _, first_indices = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)
        masks = masks[np.sort(first_indices)]
    return np.stack([masks, ~masks], axis=1).reshape(-1, word_count)


def get_design_masks(word_count: int, seed: int) -> np.ndarray:
    """Return the prefix of the pool on which masks are selected and errors are estimated."""
    return build_mask_pool(word_count, seed)[:DESIGN_SIZE]


@lru_cache(maxsize=256)
def compute_acquisition_order(word_count: int, seed: int) -> np.ndarray:
    """Return a permutation of the design masks' indices: empty, full, then the most informative."""
    masks = get_design_masks(word_count, seed)
    lime_map, shap_map = compute_weight_maps(masks)
    maps = np.concatenate([lime_map, shap_map * SHAP_OBJECTIVE_WEIGHT**0.5])
    rng, costs = np.random.default_rng(seed), masks.sum(axis=1) + FIXED_COST
    # Priority sampling by leverage gives the candidates, and the order after the greedy selection.
    sampling_keys = rng.random(len(masks)) * costs**COST_EXPONENT / np.linalg.norm(maps, axis=0)
    sampling_keys[:2] = -2, -1
    order = sampling_keys.argsort()
    candidates = order[:CANDIDATE_COUNT]

    prior = GaussianProcess(word_count, dtype=np.float64)
    # The jitter breaks ties between symmetric masks, which rounding would otherwise decide.
    jitter = 1 + 0.01 * rng.random(len(candidates))
    selected = candidates[
        _select_greedily(
            prior.compute_covariance(prior.compute_features(masks[candidates])),
            prior.compute_projected_covariance(maps, masks, candidates),
            costs[candidates] * jitter,
            min(len(candidates), 768 if word_count <= ENUMERATED_WORD_LIMIT else 1536),
        )
    ]
    return np.concatenate([selected, order[~np.isin(order, selected)]])


def _select_greedily(
    covariance: np.ndarray, projected_covariance: np.ndarray, costs: np.ndarray, count: int
) -> list[int]:
    """Select candidates 0 and 1, then repeatedly the largest variance reduction per unit of cost.

    This is a blocked, pivoted Cholesky factorisation: a Gaussian process's posterior variance does
    not depend on the observed values. The arguments are overwritten.

    Args:
        covariance: (candidate, candidate).
        projected_covariance: Between the weights and the candidates, (weight, candidate).
    """
    variances, selected = covariance.diagonal().copy(), list[int]()
    while len(selected) < count:
        factors = np.zeros((min(UPDATE_BLOCK_SIZE, count - len(selected)), len(costs)))
        for step, factor in enumerate(factors):
            squared_norms = np.einsum("wc,wc->c", projected_covariance, projected_covariance)
            gains = squared_norms / variances.clip(1e-9) / costs
            gains[selected] = -1
            index = int(gains.argmax()) if len(selected) >= 2 else len(selected)
            deviation = np.sqrt(variances[index])
            factor[:] = (covariance[index] - factors[:step, index] @ factors[:step]) / deviation
            pivot = projected_covariance[:, index] / deviation
            projected_covariance = blas.dger(
                -1, factor, pivot, a=projected_covariance.T, overwrite_a=True
            ).T
            variances -= factor**2
            selected.append(index)
        if len(selected) < count:
            covariance = blas.dgemm(
                -1, factors.T, factors.T, 1, covariance.T, trans_b=True, overwrite_c=True
            ).T
    return selected

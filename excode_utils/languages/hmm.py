"""The tagger's hidden Markov model: states, transitions and posterior inference."""

import numpy as np

# Hidden states: English, the other language, and an English loanword within the other language.
ENGLISH, MIXED, BORROWED = range(3)
INITIAL_PROBABILITIES = np.array([0.42, 0.48, 0.10])
TRANSITION_MATRIX = np.array(
    [
        [0.95, 0.05, 0.00],
        [0.03, 0.83, 0.14],
        [0.00, 0.75, 0.25],
    ]
)


def compute_state_posteriors(likelihoods: np.ndarray) -> np.ndarray:
    """Compute P(state | text) from P(word | state) with the forward-backward algorithm.

    Both arrays have shape (position, text, state), so texts of equal length form one batch.
    """
    probabilities = np.empty_like(likelihoods)
    prior = INITIAL_PROBABILITIES
    for i, likelihood in enumerate(likelihoods):
        joint = prior * likelihood
        probabilities[i] = joint / joint.sum(axis=1, keepdims=True)
        prior = probabilities[i] @ TRANSITION_MATRIX
    backward = np.ones_like(likelihoods[0])
    for i in reversed(range(len(likelihoods))):
        probabilities[i] *= backward
        backward = (backward * likelihoods[i]) @ TRANSITION_MATRIX.T
        backward /= backward.sum(axis=1, keepdims=True)
    return probabilities / probabilities.sum(axis=2, keepdims=True)

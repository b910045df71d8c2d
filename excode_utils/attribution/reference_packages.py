"""Word weights from the lime and shap packages themselves, with shape (word, class).

The `reference` methods configure the packages to follow this project's definitions; the `default`
methods use their default settings.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from excode_utils.inference.backend import UnsupportedModelError
from excode_utils.inference.scorer import SCALES, Scorer
from excode_utils.tokenization import Sentence


@contextmanager
def seed_global_generator(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator, which shap uses, and restore the caller's state on exit."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


def run_lime_reference(
    scorer: Scorer, sentence: Sentence, class_indices: list[int], scale: str, seed: int
) -> np.ndarray:
    """Run LimeTextExplainer with every word occurrence as a feature."""
    from lime.lime_text import LimeTextExplainer

    # lime perturbs a string of word positions, which `score` converts back to masks.
    positions = [str(position) for position in range(len(sentence))]

    def score(rows: list[str]) -> np.ndarray:
        kept = (set(row.split()) for row in rows)
        masks = [[position in row for position in positions] for row in kept]
        return SCALES[scale](scorer.score_masks(sentence, masks))

    explainer = LimeTextExplainer(
        bow=False, mask_string="", feature_selection="none", random_state=seed
    )
    fits = explainer.explain_instance(" ".join(positions), score, labels=class_indices).local_exp
    return np.array(
        [[weight for _, weight in sorted(fits[class_index])] for class_index in class_indices]
    ).T


def run_shap_reference(
    scorer: Scorer, sentence: Sentence, class_indices: list[int], scale: str, seed: int
) -> np.ndarray:
    """Run KernelExplainer on the deletion game, with no feature selection."""
    import shap

    background = np.zeros((1, len(sentence)))
    explainer = shap.KernelExplainer(
        lambda m: SCALES[scale](scorer.score_masks(sentence, m)), background
    )
    with seed_global_generator(seed):  # Its own budget covers every subset of up to 11 words.
        return explainer.shap_values(background[0] + 1, l1_reg=False, silent=True)[:, class_indices]


def run_lime_default(
    scorer: Scorer, sentence: Sentence, class_indices: list[int], scale: str, seed: int
) -> np.ndarray:
    """Run LimeTextExplainer with its defaults, and sum its features by word."""
    from lime.lime_text import IndexedString, LimeTextExplainer

    weights = np.zeros((len(sentence), len(class_indices)))
    indexed_text = IndexedString(sentence.text)
    if indexed_text.num_words():  # lime fails on a text of only punctuation and emoji.
        explanation = LimeTextExplainer(random_state=seed).explain_instance(
            sentence.text,
            lambda texts: SCALES[scale](scorer.score_texts(texts)),
            labels=class_indices,
        )
        for column, class_index in enumerate(class_indices):
            for feature, weight in explanation.local_exp[class_index]:
                weights[:, column] += sentence.sum_by_word(
                    indexed_text.string_position(feature), weight
                )
    return weights


def run_shap_default(
    scorer: Scorer, sentence: Sentence, class_indices: list[int], scale: str, seed: int
) -> np.ndarray:
    """Run shap.Explainer with its default text masker, and sum its tokens by word."""
    import shap

    def score(texts: np.ndarray) -> np.ndarray:
        return SCALES[scale](scorer.score_texts([str(text) for text in texts]))

    # This is the explainer that shap.Explainer(pipeline) builds, with the scorer as the pipeline.
    try:
        tokenizer = scorer.get_transformers_backend("shap-default").tokenizer
    except UnsupportedModelError:
        tokenizer = None  # shap then splits the text at non-word characters.
    if tokenizer is not None and not getattr(tokenizer, "is_fast", False):
        raise UnsupportedModelError(
            f"shap-default needs token offsets, which {type(tokenizer).__name__} does not provide."
        )
    masker = shap.maskers.Text(tokenizer)
    spans = masker.tokenizer(sentence.text, return_offsets_mapping=True)["offset_mapping"]
    token_indices = [index for index, (start, end) in enumerate(spans) if end > start]
    if len(token_indices) > 1:
        with seed_global_generator(seed):
            explanation = shap.Explainer(score, masker)([sentence.text], silent=True)
        values = explanation.values[0][token_indices]
    else:  # shap fails on one token, whose value can only be the total difference.
        full_scores, masked_scores = score(np.array([sentence.text, masker.mask_token]))
        values = np.tile(full_scores - masked_scores, (len(token_indices), 1))
    starts = [spans[index][0] for index in token_indices]
    return np.stack(
        [sentence.sum_by_word(starts, column) for column in values.T[class_indices]], axis=1
    )


PACKAGE_METHODS: dict[str, Callable[[Scorer, Sentence, list[int], str, int], np.ndarray]] = {
    "lime-reference": run_lime_reference,
    "shap-reference": run_shap_reference,
    "lime-default": run_lime_default,
    "shap-default": run_shap_default,
}

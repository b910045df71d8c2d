"""The other packages' explainers: as their users call them, and as estimators of our weights."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shap
from lime.lime_text import LimeTextExplainer

from excode_utils.attribution.error_estimation import MaskSample
from excode_utils.attribution.mask_design import build_mask_pool
from excode_utils.attribution.reference_packages import PACKAGE_METHODS, seed_global_generator
from excode_utils.inference.scorer import Scorer, compute_probabilities
from excode_utils.tokenization import Sentence

BATCH_SIZE = 64
REFERENCE_SEED = 12345


class PackageBaseline:
    """`lime` and `shap` at their defaults, on a scikit-learn model or a (model, tokenizer) pair."""

    def __init__(self, model) -> None:
        if isinstance(model, tuple):
            from transformers import pipeline

            from excode_utils.inference.loading import select_device

            network, tokenizer = model
            classifier = pipeline(
                "text-classification",
                network,
                tokenizer=tokenizer,
                device=select_device(),
                top_k=None,
            )
            self._predict = partial(_predict_in_batches, classifier.model, tokenizer)
            self._explainer = shap.Explainer(classifier)
        else:
            self._predict = model.predict_proba
            self._explainer = shap.Explainer(self._predict, shap.maskers.Text())
        self.run_shap(["ek do"])  # Exclude shap's one-time compilation from the timings.

    def run_lime(self, texts: list[str]) -> None:
        for text in texts:
            LimeTextExplainer(random_state=0).explain_instance(text, self._predict)

    def run_shap(self, texts: list[str]) -> None:
        self._explainer(texts, silent=True)


def _predict_in_batches(model, tokenizer, texts: list[str]) -> np.ndarray:
    import torch

    probabilities = []
    for start in range(0, len(texts), BATCH_SIZE):
        batch = tokenizer(
            texts[start : start + BATCH_SIZE], padding=True, truncation=True, return_tensors="pt"
        )
        with torch.inference_mode():
            probabilities.append(
                model(**batch.to(model.device)).logits.softmax(dim=1).cpu().numpy()
            )
    return np.vstack(probabilities)


class Game(NamedTuple):
    """One class's probability as a function of the words that are kept."""

    scorer: Scorer
    sentence: Sentence
    class_index: int

    @classmethod
    def from_text(cls, scorer: Scorer, text: str) -> Game:
        """Return the game of the predicted class."""
        return cls(scorer, Sentence(text), int(scorer.score_texts([text]).argmax()))

    def evaluate_masks(self, masks: np.ndarray) -> np.ndarray:
        logits = self.scorer.score_masks(self.sentence, masks)
        return compute_probabilities(logits)[:, self.class_index]


# Each estimator returns one weight a word. Only shapiq's use `budget`, our evaluation count.
def run_package_method(name: str, game: Game, seed: int, budget: int) -> np.ndarray:
    estimate = PACKAGE_METHODS[name]
    return estimate(game.scorer, game.sentence, [game.class_index], "probability", seed)[:, 0]


def run_permutation_explainer(game: Game, seed: int, budget: int) -> np.ndarray:
    background = np.zeros((1, len(game.sentence)))
    with seed_global_generator(seed):
        explainer = shap.PermutationExplainer(game.evaluate_masks, background, seed=seed)
        return explainer(background + 1, silent=True).values[0]


def run_odd_shap(game: Game, seed: int, budget: int) -> np.ndarray:
    import lightgbm  # noqa: F401  Without it, shapiq falls back to a weaker model.
    from shapiq.approximator import OddSHAP

    approximator = OddSHAP(len(game.sentence), random_state=seed)
    return approximator.approximate(budget, game.evaluate_masks).get_n_order_values(1)


def run_regression_msr(game: Game, seed: int, budget: int) -> np.ndarray:
    import xgboost  # noqa: F401  Without it, shapiq falls back to a weaker model.
    from shapiq.approximator import RegressionMSR

    approximator = RegressionMSR(len(game.sentence), "SV", random_state=seed)
    return approximator.approximate(budget, game.evaluate_masks).get_n_order_values(1)


# By the built-in method whose weights they estimate, and their own name.
CONTENDERS: dict[tuple[str, str], Callable[[Game, int, int], np.ndarray]] = {
    ("lime", "LimeTextExplainer"): partial(run_package_method, "lime-reference"),
    ("shap", "KernelExplainer"): partial(run_package_method, "shap-reference"),
    ("shap", "PartitionExplainer"): partial(run_package_method, "shap-default"),
    ("shap", "PermutationExplainer"): run_permutation_explainer,
    ("shap", "OddSHAP"): run_odd_shap,
    ("shap", "RegressionMSR"): run_regression_msr,
}
BUDGETED_CONTENDERS = ("OddSHAP", "RegressionMSR")


@dataclass(frozen=True)
class ReferenceJob:
    """The plain fit on `mask_count` masks, and its sampling variance: (2, method, word)."""

    mask_count: int
    description = "Reference"

    def get_key(self) -> dict:
        return {"name": "reference", **asdict(self)}

    def __call__(self, scorer: Scorer, texts: list[str]) -> Iterator[np.ndarray]:
        for game in (Game.from_text(scorer, text) for text in texts):
            pool = build_mask_pool(len(game.sentence), REFERENCE_SEED)
            sample = MaskSample(pool[: self.mask_count])
            scores = game.evaluate_masks(sample.masks)
            variances = sample.estimate_sampling_variance(scores[:, None])[..., 0]
            yield np.stack([sample.maps @ scores, variances])


@dataclass(frozen=True)
class ContenderJob:
    """One of CONTENDERS' weights for the predicted class."""

    method: str
    description: str
    seed: int
    budget: int

    def get_key(self) -> dict:
        return {"name": "contender", **asdict(self)}

    def __call__(self, scorer: Scorer, texts: list[str]) -> Iterator[np.ndarray]:
        estimate = CONTENDERS[self.method, self.description]
        for text in texts:
            yield estimate(Game.from_text(scorer, text), self.seed, self.budget)

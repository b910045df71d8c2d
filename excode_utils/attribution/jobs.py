"""Attribution methods as jobs for the result cache: texts in, `pack_weights` records out."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

import numpy as np

from excode_utils.attribution.baselines import BASELINE_METHODS
from excode_utils.attribution.batching import limit_blas_threads, run_estimators
from excode_utils.attribution.estimator import Estimator
from excode_utils.attribution.noise import estimate_noise_variance
from excode_utils.attribution.reference_packages import PACKAGE_METHODS
from excode_utils.attribution.results import WordWeights, pack_weights
from excode_utils.attribution.segmentation import split_units
from excode_utils.config import ExplanationConfig
from excode_utils.inference.cache import JSONValue
from excode_utils.inference.scorer import Scorer
from excode_utils.tokenization import Sentence

ALGORITHM_VERSION = 3  # Increment when a change alters the weights, to invalidate cached results.


@dataclass(frozen=True)
class EstimatorJob:
    """LIME and SHAP for every class, within the tolerance for `target_class_indices`."""

    config: ExplanationConfig
    target_class_indices: tuple[int, ...] | None
    description = "LIME and SHAP"

    def get_key(self) -> Mapping[str, JSONValue]:
        settings = self.config.model_dump() | {"targets": self.target_class_indices}
        return {"name": "estimator", "version": ALGORITHM_VERSION, **settings}

    def __call__(self, scorer: Scorer, texts: list[str]) -> list[np.ndarray]:
        sentences = [split_units(text, self.config.unit) for text in texts]
        estimators = run_estimators(scorer, sentences, self.config, self.target_class_indices)
        return [
            self._pack_result(scorer, *pair) for pair in zip(sentences, estimators, strict=True)
        ]

    def _pack_result(self, scorer: Scorer, sentence: Sentence, estimator: Estimator) -> np.ndarray:
        if len(sentence) and not (scorer.backend.is_local or scorer.backend.is_cheap):
            noise_variance = estimate_noise_variance(scorer, sentence, estimator, self.config)
            if noise_variance is not None:
                estimator.add_noise_variance(noise_variance)
        with limit_blas_threads():
            weights = estimator.compute_weights()
        return pack_weights(weights, estimator.predicted_index, estimator.is_converged)


@dataclass(frozen=True)
class ExternalMethodJob:
    """A baseline or a reference package. Other classes' weights, and every stderr, are NaN."""

    method: str
    output_class_indices: tuple[int, ...] | None
    scale: str
    seed: int
    unit: str

    @property
    def description(self) -> str:
        return self.method

    def get_key(self) -> Mapping[str, JSONValue]:
        return {"name": "external", "version": ALGORITHM_VERSION, **asdict(self)}

    def __call__(self, scorer: Scorer, texts: list[str]) -> Iterator[np.ndarray]:
        compute_weights = (PACKAGE_METHODS | BASELINE_METHODS)[self.method]
        for sentence in (split_units(text, self.unit) for text in texts):
            weights = WordWeights(*np.full((2, len(sentence), len(scorer.classes)), np.nan))
            predicted_index = int(scorer.score_texts([sentence.text]).argmax())
            if len(sentence):
                class_indices = list(self.output_class_indices or [predicted_index])
                weights.weight[:, class_indices] = compute_weights(
                    scorer, sentence, class_indices, self.scale, self.seed
                )
            yield pack_weights({self.method: weights}, predicted_index)

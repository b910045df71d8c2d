"""A live explorer for JupyterLab: type a sentence, delete words, watch the prediction move."""

import warnings
from importlib.resources import files
from typing import Any

import anywidget
import pandas as pd
import traitlets
from IPython.display import display

from excode_utils import explain, explain_interactions, plots
from excode_utils.attribution.interactions import MAX_INTERACTION_WORDS
from excode_utils.errors import InputError
from excode_utils.formatting import is_truncated
from excode_utils.inference.scorer import Scorer, as_scorer, compute_log_odds, compute_probabilities
from excode_utils.report.records import build_explanation_records
from excode_utils.tokenization import Sentence

CAPTION = "A static preview of the explorer. Run this cell in JupyterLab to edit it."
MAX_PREVIEW_WORDS = 100


def _read_assets(*names: str) -> str:
    directory = files("excode_utils") / "pages"
    return "\n".join((directory / name).read_text(encoding="utf-8") for name in names)


class Explorer(anywidget.AnyWidget):
    """The front end sets `text` and the `deleted` positions; the kernel responds in `view`.

    Attributes:
        weights: The result of `explain` for `text`.
        interactions: The result of `explain_interactions` for `text`; None if it is too long.
    """

    _esm = _read_assets("words.js", "explorer.js")
    _css = _read_assets("words.css", "explorer.css")
    text = traitlets.Unicode().tag(sync=True)
    deleted = traitlets.List(traitlets.Int()).tag(sync=True)
    request_id = traitlets.Int().tag(sync=True)
    view: traitlets.Dict = traitlets.Dict().tag(sync=True)

    def __init__(self, scorer: Scorer, text: str) -> None:
        super().__init__(text=text)
        self.scorer = scorer
        self.weights = pd.DataFrame()
        self.interactions: pd.DataFrame | None = None
        self._warning_text = ""
        self._refresh()
        self.observe(self._refresh, ["text", "deleted", "request_id"])
        # A widget restored from a saved notebook gets no response, so the preview stays visible.
        self.on_msg(lambda *_: self.send("live"))

    def _refresh(self, change: object = None) -> None:
        is_new_text = self.text != self.view.get("text")
        if is_new_text and self.deleted:
            self.deleted = []  # The positions belong to the old text. This calls _refresh again.
            return
        request = {"text": self.text, "deleted": self.deleted, "requestId": self.request_id}
        if request.items() <= self.view.items():
            return  # One message that sets several traits notifies once for each.
        try:
            if is_new_text or "error" in self.view:
                self._explain()
            response = self._compute_prediction()
        except KeyboardInterrupt:
            if change is None:
                raise  # The constructor runs in a cell, which the interrupt must stop.
            response = {"error": "The kernel was interrupted. Press Explain to retry."}
        except InputError as error:
            response = {"error": str(error)}
        except Exception as error:  # Jupyter would only write it to the log console.
            response = {"error": f"{type(error).__name__}: {error}"}
        self.view = request | response

    def _explain(self) -> None:
        # A failure must not leave the previous text's results.
        self.weights, self.interactions = pd.DataFrame(), None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            self.weights = explain([self.text], self.scorer)
            if len(Sentence(self.text)) <= MAX_INTERACTION_WORDS:
                self.interactions = explain_interactions([self.text], self.scorer)
        self._warning_text = " ".join(dict.fromkeys(str(warning.message) for warning in caught))

    def _compute_prediction(self) -> dict[str, Any]:
        # Truncated words stay deleted, so that other deletions cannot move them into the window.
        truncated = self.weights["position"][is_truncated(self.weights)].tolist()
        remaining_text = Sentence(self.text).delete(
            [*truncated, *self.deleted] if self.deleted else []
        )
        logits = self.scorer.score_texts([self.text, remaining_text])
        before, after = compute_probabilities(logits).tolist()
        predicted = logits[0].argmax()
        records = build_explanation_records(self.weights, self.interactions)
        return {
            "explanation": next(iter(records.values()), None),
            "classes": [str(name) for name in self.scorer.classes],
            "predicted": str(self.scorer.classes[predicted]),
            "before": before,
            "after": after,
            "logOdds": compute_log_odds(logits)[:, predicted].tolist(),
            "remainingText": remaining_text,
            "warning": self._warning_text,
        }

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        bundle, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        if "error" in self.view:
            return bundle | {"text/plain": self.view["error"]}, metadata
        figure: Any = plots.sentence(self.weights[self.weights["position"] < MAX_PREVIEW_WORDS])
        preview, size = figure._repr_mimebundle_()
        return bundle | preview | {"text/plain": CAPTION}, metadata | size

    def _ipython_display_(self) -> None:
        # JupyterLab shows a saved widget as an error even when its bundle has an image. So the
        # preview is a separate output, and a CSS rule shows whichever of the two works.
        bundle, metadata = self._repr_mimebundle_()
        preview = bundle.pop("image/png", None)
        if preview:
            display({"text/html": _read_assets("explorer.html"), "text/plain": ""}, raw=True)
        display(bundle, metadata=metadata, raw=True)
        if preview:
            display({"image/png": preview, "text/plain": "<Figure>"}, metadata=metadata, raw=True)


def explorer(scorer: object, text: str = "") -> Explorer:
    """Create the explorer widget on `text`, for a Scorer or any model that `explain` accepts."""
    return Explorer(as_scorer(scorer), text)

"""Word-level explanations of sentiment classifiers on code-mixed text."""

from importlib import import_module
from typing import TYPE_CHECKING

from excode_utils.errors import InputError

if TYPE_CHECKING:
    from excode_utils.attribution.explanation import explain
    from excode_utils.attribution.interactions import explain_interactions
    from excode_utils.evaluation.benchmark import evaluate_attributions
    from excode_utils.languages import tag_languages

__all__ = [
    "InputError",
    "evaluate_attributions",
    "explain",
    "explain_interactions",
    "tag_languages",
]
_MODULE_BY_EXPORT = {
    "evaluate_attributions": ".evaluation.benchmark",
    "explain": ".attribution.explanation",
    "explain_interactions": ".attribution.interactions",
    "tag_languages": ".languages",
}


def __getattr__(name: str) -> object:
    """Import each public function on first use, so that importing the package is fast."""
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_EXPORT[name], __name__), name)

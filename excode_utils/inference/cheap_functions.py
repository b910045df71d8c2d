"""Recognise functions whose only model is a scikit-learn estimator.

Types and bytecode decide, and never a timing, so that results are the same in every run.
"""

import dis
import inspect
from types import CodeType, FunctionType

import numpy as np

_CONVERSIONS = (list, str, np, np.array, np.asarray)


def _is_scikit_learn(value: object) -> bool:
    """Return whether `value` is a scikit-learn estimator or a bound method of one."""
    return hasattr(type(getattr(value, "__self__", value)), "__sklearn_tags__")


def _is_inert(value: object) -> bool:
    """Return whether `value` is a constant or a conversion, which cannot call a model."""
    return type(value) in (str, int, float) or any(value is item for item in _CONVERSIONS)


def is_cheap_function(function: object) -> bool:
    """Return whether `function` is a method of a scikit-learn estimator, or only calls such ones.

    `lambda texts: classifier.predict_proba(vectorizer.transform(texts))` is cheap. A function that
    refers to any other object, imports a module or defines a function might call a paid service.
    """
    if not isinstance(function, FunctionType):
        return _is_scikit_learn(function)
    if any(
        instruction.opname == "IMPORT_NAME" or isinstance(instruction.argval, CodeType)
        for instruction in dis.get_instructions(function)
    ):
        return False
    try:
        variables = inspect.getclosurevars(function)
    except ValueError:  # A variable of the enclosing function is not assigned yet.
        return False
    values = [
        *variables.nonlocals.values(),
        *variables.globals.values(),
        *variables.builtins.values(),
        *(function.__defaults__ or ()),
        *(function.__kwdefaults__ or {}).values(),
    ]
    models = [value for value in values if not _is_inert(value)]
    return bool(models) and all(map(_is_scikit_learn, models))

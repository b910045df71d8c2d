"""Models named as `package.module:attribute`."""

import importlib
import pkgutil
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from types import ModuleType

import numpy as np
from scipy.special import softmax

from excode_utils.errors import InputError
from excode_utils.inference.backend import PROBE_TEXTS, Backend, collect_logits

_IMPORT_PATH = re.compile(r"(?!\d)\w+(\.\w+)*:(?!\d)\w+(\.\w+)*")
# By module name: the module's spec, which a reload replaces, and the source that it was run from.
_imported_sources: dict[str, tuple[object, bytes]] = {}


def is_import_path(model: object) -> bool:
    """Return whether `model` is a string `package.module:attribute`, and not an existing path."""
    return (
        isinstance(model, str) and bool(_IMPORT_PATH.fullmatch(model)) and not Path(model).exists()
    )


def import_model(import_path: str) -> tuple[object, str]:
    """Return the object at `import_path` and its source hash. Searches the working directory."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        model = pkgutil.resolve_name(import_path)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InputError(
            f"Cannot import the model '{import_path}': {type(error).__name__}: {error}"
        ) from error
    digest = sha256(import_path.encode())
    for module in _find_user_modules(sys.modules[import_path.partition(":")[0]], set()):
        digest.update(_read_source(module))
    return model, digest.hexdigest()


def _read_source(module: ModuleType) -> bytes:
    """Return the source as first seen, because an edit has no effect until a reload."""
    spec, source = _imported_sources.get(module.__name__, (None, b""))
    if spec is not module.__spec__:
        path = Path(getattr(module, "__file__", None) or "")
        source = path.read_bytes() if path.is_file() else b""
        _imported_sources[module.__name__] = module.__spec__, source
    return source


def _find_user_modules(module: ModuleType, visited: set[str]) -> Iterator[ModuleType]:
    """Yield `module` and, recursively, the modules that it uses, except installed libraries."""
    visited.add(module.__name__)
    yield module
    libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    names = {
        value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        for value in list(vars(module).values())
    }
    for name in sorted(names):
        path = getattr(sys.modules.get(name), "__file__", None)
        is_library = not path or path.startswith(libraries) or name.startswith("excode_utils")
        if not is_library and name not in visited:
            yield from _find_user_modules(sys.modules[name], visited)


def compute_behavior_hash(source_hash: str, backend: Backend) -> str:
    """Return a hash of `source_hash` and the model's probabilities for the probe texts.

    The probabilities cover state that is not in the source, such as fitted weights. Those of a
    nondeterministic model are left out, or its hash would never repeat.
    """
    first, second = (
        softmax(collect_logits(backend.generate_logits(list(PROBE_TEXTS))), axis=1)
        for _ in range(2)
    )
    outputs = first.round(4).tolist() if np.allclose(first, second, rtol=0, atol=1e-6) else None
    return sha256(repr((source_hash, list(backend.classes), outputs)).encode()).hexdigest()[:16]

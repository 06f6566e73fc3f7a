"""A modelling language for row-sparse (ℓ2,0) multivariate GLMs."""

from importlib import import_module
from pkgutil import extend_path
from types import ModuleType

# A checkout keeps the catalogue beside this folder, so it is found in the installed copy.
__path__ = extend_path(__path__, __name__)

from l20dsl.cache import clear as clear_cache
from l20dsl.errors import ConvergenceWarning, DataError, DeclarationError, SeparationWarning
from l20dsl.family import Family
from l20dsl.language.supports import (
    binary,
    circle,
    classes,
    counts,
    inf,
    integers,
    interval,
    positive,
    reals,
    simplex,
    sphere,
    tallies,
)
from l20dsl.language.terms.predictors import dense, offset, rest, sparse
from l20dsl.model.loading import load
from l20dsl.model.model import Model
from l20dsl.results.comparison import compare
from l20dsl.results.cross_validation import CrossValidation
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.results.path import Path, Stability
from l20dsl.selection.arrays import cross_validate, fit, infer, path, stability

__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "DataError",
    "DeclarationError",
    "Family",
    "Fit",
    "Model",
    "ModelFit",
    "Path",
    "SeparationWarning",
    "Stability",
    "binary",
    "circle",
    "classes",
    "clear_cache",
    "compare",
    "counts",
    "cross_validate",
    "dense",
    "fit",
    "inf",
    "infer",
    "integers",
    "interval",
    "load",
    "offset",
    "path",
    "positive",
    "reals",
    "rest",
    "simplex",
    "sparse",
    "sphere",
    "stability",
    "tallies",
]


def __getattr__(name: str) -> ModuleType:
    """Import `l20.plot` and its like on first use, since they are slow to load or optional."""
    if name not in ("families", "plot", "sklearn", "theory"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")

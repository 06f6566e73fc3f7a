"""A simulation study of recovery and risk, over a grid of designs."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from itertools import chain, product
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from l20dsl.errors import ConvergenceWarning, SeparationWarning
from l20dsl.family import Family
from l20dsl.selection import arrays
from l20dsl.selection.options import whole_number
from l20dsl.selection.parallel import in_parallel
from l20dsl.theory.methods import METHODS, Estimator, linear_model
from l20dsl.theory.risk import hellinger_risk
from l20dsl.theory.simulation import simulate

if TYPE_CHECKING:
    import pandas as pd

SETTINGS = ("n", "p", "k", "correlation", "signal")
# Each measure's column, and what it is in words.
MEASURES = {
    "exact_recovery": "share of exact recoveries",
    "false_rows": "false rows",
    "missed_rows": "missed rows",
    "estimation_error": "estimation error",
    "hellinger_risk": "Hellinger risk",
    "seconds": "seconds",
}


def study(
    family: Family,
    *,
    n: int | Iterable[int] = 200,
    p: int | Iterable[int] = 100,
    k: int | Iterable[int] = 5,
    correlation: float | Iterable[float] = 0.5,
    signal: float | Iterable[float] = 1.0,
    reps: int = 50,
    methods: str | Iterable[str] | Mapping[str, str | Estimator] = ("swap", "iiht", "pg", "oracle"),
    seed: int = 0,
    n_jobs: int | None = None,
    replicates: bool = False,
    **model: Any,
) -> pd.DataFrame:
    """Fit each method to `reps` draws of `simulate`, at every combination of the five settings.

    The table has a row for each combination and method. It holds the means of `exact_recovery`,
    `false_rows`, `missed_rows`, `estimation_error` (‖B̂ − B‖, Frobenius), `hellinger_risk` and
    `seconds`, each with its Monte Carlo error in a column ending `_se`, and the shares of fits that
    `converged` and were `separated`. Only the times depend on `n_jobs`.

    Args:
        family: constants that it leaves open are estimated by each fit.
        n, p, k, correlation, signal: as in `simulate`; each is one value or several.
        reps: draws for each combination. All methods see the same ones.
        methods: "swap", "exact" and "iiht" are told k, and "oracle" the rows. "default" is `fit`
            with no size, and "pg" has the penalty χ²(1 − 1/(n·p))/2. "l21", "linf1", "scad" and
            "mcp" are cross-validated, or with "-refit" told k. A dict maps labels to these, to
            functions (draw, family) → Fit, or to linear models of scikit-learn.
        seed: of the draws.
        n_jobs: goes to joblib.
        replicates: whether to return a row for each draw instead, numbered by `rep`.
        model: `q`, `intercept` and `constants`, for `simulate`.
    """
    import pandas as pd

    reps, seed = whole_number("reps", reps, 1), whole_number("seed", seed, 0)
    axes = (v if isinstance(v, Iterable) else [v] for v in (n, p, k, correlation, signal))
    settings = [dict(zip(SETTINGS, v, strict=True)) for v in dict.fromkeys(product(*axes))]
    chosen = _named(methods)
    if not (settings and chosen):
        raise ValueError("a study needs a method, and a value of n, p, k, correlation and signal")
    draws = product(settings, range(reps))
    tasks = [(family, setting, model, chosen, seed, rep) for setting, rep in draws]
    table = pd.DataFrame(chain(*in_parallel(_replicate, tasks, n_jobs, f"draws of {family.name}")))
    if replicates:
        return table
    summaries = {"reps": ("rep", "size")}
    for measure in MEASURES:
        summaries |= {measure: (measure, "mean"), f"{measure}_se": (measure, "sem")}
    summaries |= {flag: (flag, "mean") for flag in ("converged", "separated")}
    return table.groupby([*SETTINGS, "method"], sort=False, as_index=False).agg(**summaries)


def _named(methods: str | Iterable[str] | Mapping[str, str | Estimator]) -> dict[str, Estimator]:
    if not isinstance(methods, Mapping):
        methods = {name: name for name in ([methods] if isinstance(methods, str) else methods)}
    for method in methods.values():
        if not (callable(method) or hasattr(method, "fit") or method in METHODS):
            raise ValueError(f"methods must be among {', '.join(METHODS)}, not {method!r}")
    return {label: METHODS[m] if isinstance(m, str) else m for label, m in methods.items()}


def _replicate(
    family: Family,
    setting: dict[str, Any],
    model: dict[str, Any],
    methods: dict[str, Estimator],
    seed: int,
    rep: int,
) -> list[dict[str, Any]]:
    """Return a row for each method on one draw. Its warnings become the row's flags."""
    draw, rows = simulate(family, **setting, **model, seed=(seed, rep)), []
    for label, method in methods.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.simplefilter("ignore", SeparationWarning)
            start = perf_counter()
            if callable(method):
                fit, offset = method(draw, family), None
                seconds, coef, support = perf_counter() - start, fit.coef, fit.support
            else:  # only the family's constants are left to estimate
                coef, offset = linear_model(method, draw)
                seconds, support = perf_counter() - start, np.flatnonzero(coef.any(axis=1))
                fit = arrays.fit(draw.X, draw.Y, family, k=0, intercept=False, offset=offset)
        found = len(np.intersect1d(support, draw.support))
        false, missed = len(support) - found, len(draw.support) - found
        comparable = coef.shape == draw.coef.shape  # another family may have a wider η
        error = float(np.linalg.norm(coef - draw.coef)) if comparable else np.nan
        tallied = family.declaration.supports[0].kind == "tallies"
        totals = {"total": draw.Y.sum(axis=1)} if tallied else None
        risk = hellinger_risk(
            fit, draw.X, draw.eta, family=draw.family, offset=offset, constants=totals
        )
        measures = float(false == missed == 0), false, missed, error, risk, seconds
        rows.append(
            {**setting, "method": label, "rep": rep}
            | dict(zip(MEASURES, measures, strict=True))
            | {"converged": fit.converged, "separated": fit.separated}
        )
    return rows

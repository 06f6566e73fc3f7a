"""Held-out losses along a path, and the fits that they recommend."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, cast

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.results.path import F, Path, Tabular, chosen_by

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Tabular, Generic[F]):
    """Held-out losses along a path, and that path fitted on all the data.

    `scores[f, k]` is fold f's mean of −loglik, so lower is better; it is +inf where a held-out row
    falls outside the family's domain. `sizes` holds each fold's summed weights. If several ridges
    were tried, these are the figures at the best one, `ridge`, and `by_ridge` has them all.
    """

    path: Path[F]
    scores: Floats
    sizes: Floats
    ridge: float
    _average: Any = None
    _others: tuple[CrossValidation[F], ...] = ()

    @property
    def by_ridge(self) -> dict[float, CrossValidation[F]]:
        """The result at each ridge that was tried, in rising order."""
        each = sorted((replace(self, _others=()), *self._others), key=lambda cv: cv.ridge)
        return {cv.ridge: cv for cv in each}

    @property
    def mean(self) -> Floats:
        """The mean held-out loss of an observation, for each fit of the path."""
        return np.average(self.scores, axis=0, weights=self.sizes)

    @property
    def stderr(self) -> Floats:
        """The standard error of `mean` across the folds."""
        with np.errstate(invalid="ignore", over="ignore"):
            spread = np.average((self.scores - self.mean) ** 2, axis=0, weights=self.sizes)
        return np.sqrt(
            np.nan_to_num(spread, nan=np.inf, posinf=np.inf) / max(len(self.sizes) - 1, 1)
        )

    def choice(self, rule: str = "min") -> int:
        """Return the step of lowest loss, or with "1se" the first within one error of it."""
        if rule not in ("min", "1se"):
            raise ValueError(f'rule must be "min" or "1se", not {rule!r}')
        mean, lowest = self.mean, self.mean.argmin()
        return int((mean <= mean[lowest] + (self.stderr[lowest] if rule == "1se" else 0)).argmax())

    def best(self, rule: str = "min") -> F:
        """Return the fit on all the data at the step that `choice` picks."""
        index = self.choice(rule)
        text = "lowest loss" if rule == "min" else "within one standard error of the lowest loss"
        text += f" in {len(self.sizes)}-fold cross-validation"
        return chosen_by(
            self.path[index], text + f", at ridge = {self.ridge:g}" * bool(self._others)
        )

    def average(self) -> F:
        """Return one fit that averages, in η, the folds' fits at the best few sizes and ridges.

        It uses more predictors than `best`, and usually predicts better.
        """
        return cast(F, self._average.get())

    def columns(self) -> dict[str, Any]:
        """Return each fit's size, mean held-out loss, its error, and selection."""
        path = self.path.columns()
        shown: dict[str, Any] = {name: path[name] for name in ("penalty", "k") if name in path}
        return {
            **({"ridge": [self.ridge] * len(self.path)} if self._others else {}),
            **shown,
            "loss": self.mean,
            "stderr": self.stderr,
            "selected": path["selected"],
        }

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each fit, with its mean held-out loss, error and loss in each fold."""
        folds = {f"fold{f}": row for f, row in enumerate(self.scores)}
        return super().to_frame().assign(**folds)

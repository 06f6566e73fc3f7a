"""The estimates of one observed family, as a plain value."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from l20dsl.data.responses import Layout
from l20dsl.data.tables import Names
from l20dsl.dtypes import Floats, Ints
from l20dsl.family import Family
from l20dsl.results.deferred import Deferred

INTERCEPT = "(intercept)"


@dataclass(frozen=True, eq=False)
class Inference:
    """What intervals and tests need beyond standard errors.

    A response has P estimates: m for the intercept, m for each of the s columns in use, and then
    its estimated constants. `covariance` takes the intercept at the columns' `centre`, which keeps
    its digits when a column lies far from 0, and it leaves out the directions that diverge.
    Checksums tell whether two fits saw the same numbers.
    """

    covariance: Floats  # (q, P, P)
    freedom: Floats  # (q, P), the degrees of freedom of each estimate's error; 0 if it has none
    constant_model_stderr: Floats  # (q, estimated constants)
    constant_shifts: Floats  # likewise, from each estimate to its interval's middle, on its link
    design_effects: Floats  # (q,), by which weights and clusters inflate a score's variance
    centre: Floats  # (s,)
    spread: Floats  # (s,), the columns' standard deviations
    column_checksums: Floats  # (s,)
    response_checksums: Floats  # (q, 2), of y and of the offset and the constants of each row


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Standard errors, laid out as `Part.coef` is, and each response's dispersion.

    An error is NaN where the coefficient diverges or is not identified.
    """

    stderr: Floats
    model_stderr: Floats
    dispersion: Floats
    inference: Inference | None  # None from a file of format 1

    def response(self, r: int, outputs: slice) -> Uncertainty:
        """Return that of response r alone, which has these columns of η."""
        own, inference = slice(r, r + 1), self.inference
        if inference:
            each = vars(inference).keys() - {"centre", "spread", "column_checksums"}
            inference = replace(inference, **{key: getattr(inference, key)[own] for key in each})
        errors = self.stderr[:, outputs], self.model_stderr[:, outputs]
        return Uncertainty(*errors, self.dispersion[own], inference)


@dataclass(frozen=True, eq=False)
class Part:
    """q responses of one family, fitted on s of X's p columns. η has d = q·m columns."""

    family: Family
    layout: Layout
    names: Names | None  # of X's columns, if it had any
    p: int
    support: Ints  # (s,), ascending
    coef: Floats  # (1 + s, d) in X's own units, the intercept first
    constants: dict[str, Floats]  # (q,) for each that does not come with the observations
    logliks: Floats  # (q,)
    sizes: Floats  # (q,), how many observations each response has
    parameters: int  # the free ones, constants included
    troubles: dict[str, Names]  # the responses that are "separated", "at_boundary" or "stalled"
    fills: Floats | None  # (s,), what stands for a missing cell of each column, if anything does
    correlation: Floats | None  # (q, q), of the responses' residuals, if that was estimated
    baselines: tuple[Floats, ...]  # under a partial likelihood: times over cumulative hazards
    deferred: Deferred[Uncertainty]

    @property
    def terms(self) -> list[str]:
        """The names of the columns in use."""
        return [self.names[j] if self.names else f"x{j}" for j in self.support.tolist()]

    @property
    def lines(self) -> slice:
        """The rows of `coef` that are reported: cuts or a baseline hazard replace the intercept."""
        return slice(int(bool(self.baselines or self.layout.levels)), None)

    @property
    def outputs(self) -> Names:
        """The names of η's columns."""
        layout = self.layout
        if layout.width == 1:
            return layout.names
        if len(layout.columns) == layout.width and self.family.declaration.width == 1:
            return layout.columns
        named = {a: name for name, a in self.family.declaration.components.items()}
        components = [named.get(a, a + 1) for a in range(layout.width)]
        return tuple(f"{name}[{component}]" for name in layout.names for component in components)

    @cached_property
    def law(self) -> Family:
        """The family, with its levels if it is ordered."""
        levels, own = (
            self.layout.levels,
            len(self.constants.keys() & self.family.declaration.constant_names),
        )
        return self.family.with_levels(1 + len(self.constants) - own) if levels else self.family

    @property
    def estimated(self) -> list[str]:
        """The names of the constants that the fit estimated."""
        return [name for name in self.constants if name not in self.family.fixed]

    @property
    def quasi(self) -> bool:
        """Whether `logliks` has no scale of its own."""
        return not (self.family.declaration.has_density or self.family.declaration.partial)

    @property
    def loglik(self) -> float:
        """The log-likelihood of all its responses."""
        return sum(self.logliks.tolist())

    @property
    def uncertainty(self) -> Uncertainty:
        """The standard errors and all that goes with them, worked out on first use."""
        return self.deferred.get()

    @property
    def dispersion(self) -> Floats:
        """Each response's Pearson χ² per residual degree of freedom."""
        return self.uncertainty.dispersion

    def response(self, r: int, **layout: Any) -> Part:
        """Return response r alone, with these changes to its layout."""
        name, m, q = self.layout.names[r], self.layout.width, len(self.layout.names)
        own, outputs = slice(r, r + 1), slice(r * m, (r + 1) * m)
        shared = len({*self.estimated} & {*self.family.declaration.shared})
        levels = self.layout.levels
        cuts = [len(each) - 1 for each in levels] if levels else [0] * q
        pairs = 0 if self.correlation is None else q * (q - 1) // 2
        return replace(
            self,
            layout=replace(self.layout, levels=levels and levels[own], **layout),
            coef=self.coef[:, outputs],
            constants={key: values[own] for key, values in self.constants.items()},
            logliks=self.logliks[own],
            sizes=self.sizes[own],
            parameters=(self.parameters - shared - pairs - sum(cuts)) // q + shared + cuts[r],
            troubles={
                kind: layout["names"] for kind, names in self.troubles.items() if name in names
            },
            correlation=None,
            baselines=self.baselines[own],
            deferred=Deferred(lambda: self.uncertainty.response(r, outputs)),
        )

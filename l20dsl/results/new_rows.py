"""A fitted family at new observations: its predictions, and how well it fits their responses."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from l20dsl import distribution
from l20dsl.data.containers import same_rows
from l20dsl.data.new_data import columns_in_use, model_table, new_responses
from l20dsl.data.observations import Outcomes, constants_of, event_of, offset_of, responses_of
from l20dsl.data.per_row import constant_tables, per_row, read_constants, read_offset, read_weights
from l20dsl.data.responses import Responses
from l20dsl.data.sampling import Sampling
from l20dsl.data.terms.columns import Recipes
from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.blocks import as_block
from l20dsl.engine.glm.holdout import row_losses
from l20dsl.errors import DataError
from l20dsl.language.model import Observation, Specification
from l20dsl.results import intervals, quantiles
from l20dsl.results.part import Part


class Source(NamedTuple):
    """How one response of a model finds its inputs in a table."""

    model: Specification
    observation: Observation
    recipes: Recipes
    outcomes: Outcomes


@dataclass(frozen=True, eq=False)
class NewRows:
    """q responses at n observations."""

    part: Part
    source: Source | None
    X: Any
    values: Floats  # (s, n), the columns in use
    eta: Floats  # (q, m, n)
    given: dict[str, Any]  # the constants that came with the observations
    constants: Floats  # (q, c, n or 1)
    complete: Bools  # (n,)

    @classmethod
    def read(
        cls,
        part: Part,
        source: Source | None,
        X: Any,
        offset: Any,
        constants: Any,
        gaps: bool = False,
    ) -> NewRows:
        """Check new data. An offset or constants that are given replace a model's own.

        If there may be `gaps`, an observation that lacks an input is not `complete`.
        """
        layout = part.layout
        same_rows(X=X, offset=offset, **(constants if isinstance(constants, Mapping) else {}))
        if source is None:
            values = columns_in_use(X, part.names, part.p, part.support, part.fills, gaps)
        else:
            X = model_table(X, source.model, part.names)
            columns = source.recipes.evaluate(part.terms, X, gaps)
            values = np.array(list(columns.values())).reshape(len(columns), X.n)
            offset = offset_of(source.observation, X) if offset is None else offset
            constants = constants or constants_of(source.observation, X)
        if layout.offset and offset is None:
            raise DataError("this fit had an offset, so new data needs one too: pass offset=")
        for name in set(layout.per_row) - set(constants or ()):
            raise DataError(
                f'this fit had {name} for each row: pass constants={{"{name}": values}}'
            )
        q, m, n = len(layout.names), layout.width, values.shape[1]
        eta = (part.coef[1:].T @ values + part.coef[0, :, None]).reshape(q, m, n)
        complete = np.logical_and.reduce(~np.isnan(values))
        if offset is not None:
            if gaps:
                offset = per_row(offset, "offset", n)
                complete[offset.missing[0]], offset = False, offset.filled(0.0)
            eta += read_offset(offset, n, q, m)
        given, totals = constant_tables(constants, n), None
        if _tallied(part) and "total" in given:
            totals = read_weights(given.pop("total"), n, "total")
        table, _ = read_constants(part.law, given, n, q, _fitted(part, given), gaps)
        return cls(part, source, X, values, eta, given, _with_totals(table, totals), complete)

    @classmethod
    def observed(
        cls,
        part: Part,
        source: Source | None,
        X: Any,
        offset: Any,
        constants: Any,
        missing: str | None = None,
    ) -> NewRows:
        """`read`, for rows that come with responses, and so can be left out."""
        if missing not in (None, part.layout.missing):
            if missing not in ("error", "drop"):
                raise ValueError(
                    f'missing must be "error", "drop" or the fit\'s own, not {missing!r}'
                )
            part = replace(part, layout=replace(part.layout, missing=missing), fills=None)
            source = source and source._replace(recipes=replace(source.recipes, fills=None))
        return cls.read(part, source, X, offset, constants, part.layout.missing != "error")

    def linear_predictor(self) -> Floats:
        """Return η, once it is known to be inside the domain."""
        if self.part.law.declaration.root.domain:
            self._each(distribution.require_inside)
        return self._as_table(self.eta)

    def mean(self) -> Floats:
        """Return E[y], or the probabilities of ordered levels, (n, levels) or (n, q, levels)."""
        if not (levels := self.part.layout.levels):
            return self._as_table(self._each(distribution.prediction))
        codes = np.arange(max(map(len, levels)))[:, None, None] + np.zeros(len(self.complete))
        chances = [self._each(lambda d, *at, y=y: distribution.logpdf(d, y, *at)) for y in codes]
        return np.exp(np.transpose(chances)[:, 0] if len(levels) == 1 else np.transpose(chances))

    def sample(self, rng: np.random.Generator) -> Any:
        """Return a draw of each response."""
        part, classes = self.part, self.part.layout.classes
        if part.correlation is not None:
            shape = np.zeros(len(self.eta)), part.correlation, len(self.complete)
            noise = rng.multivariate_normal(*shape) * np.sqrt(part.constants["variance"])
            return self.mean() + self._as_table(noise.T[:, None])
        draws = self._each(distribution.sample, rng)
        return self._as_y(draws) if classes is None else classes[draws[0].argmax(axis=0)]

    def survival(self, times: Any) -> Floats:
        """Return P(y > t), (n, times) or (n, times, q)."""
        at, n = np.ravel(np.asarray(times, np.float64)), self.values.shape[1]
        if np.ndim(times) > 1 or not at.size or np.isnan(at).any():
            raise DataError("times must be a number, or a list of one or more numbers")
        if self.part.layout.levels:
            raise DataError("ordered levels are not times; predict gives their probabilities")
        declaration, baselines = self.part.law.declaration, self.part.baselines
        curves = [
            quantiles.baseline_tails(baselines[r], at[:, None], eta)[2]
            if baselines
            else [distribution.survival(declaration, np.full((1, n), t), eta, given) for t in at]
            for r, (eta, given) in enumerate(zip(self.eta, self.constants, strict=True))
        ]
        return np.transpose(curves[0] if len(curves) == 1 else curves)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """Return the limits for a new y. Estimated constants make the normal score a t's."""
        part, (q, m, n) = self.part, self.eta.shape
        known, share = intervals.inference(part), intervals.upper_share(level)
        A = np.vstack((np.ones(n), self.values - known.centre[:, None]))
        limits, s = [], len(A)
        for r in range(q):
            z, spare = scipy.special.ndtri(share), max(part.sizes[r] - s, 1)
            if part.estimated:
                z = scipy.special.stdtrit(spare, share) * np.sqrt(part.sizes[r] / spare)
            at = self.eta[r], self.constants[r], A, known.covariance[r, : s * m, : s * m]
            limits.append(quantiles.interval(part.law.declaration, z, *at))
        lower, upper = map(self._as_y, np.swapaxes(limits, 0, 1))
        return lower, upper

    def score(self, Y: Any, event: Any, **sampled: Any) -> float:
        """Return the sum of each response's mean log-likelihood, over its own observations."""
        same_rows(X=self.X, **sampled)
        if self.source:
            sampled = {
                k: self.X.select([v]) if isinstance(v, str) else v for k, v in sampled.items()
            }
        sampling = Sampling.read(len(self.complete), **sampled)
        mass = sampling.mass * self.complete
        rows = np.flatnonzero(mass)
        seen = self._responses(Y, event, mass > 0).at(rows)
        block = as_block(seen, mass[rows], sampling.repeats[rows])
        if not block.totals.all():
            raise DataError("a response has no row in which it and all its inputs are present")
        block.correlation = self.part.correlation
        sums = block.sums(row_losses(block, self.eta.take(rows, axis=2)))
        return -float((sums / block.totals).sum())

    def residuals(self, Y: Any, event: Any, rng: np.random.Generator) -> Floats:
        """Return quantile residuals, which are NaN where the response or an input is missing."""
        seen, found = self._responses(Y, event, self.complete), []
        table = (
            _with_totals(seen.constants, seen.y[0].sum(axis=0))
            if _tallied(self.part)
            else self.constants
        )
        for r, y in enumerate(seen.y):
            known = self.complete if seen.present is None else self.complete & seen.present[r]
            y, eta, constants, given = (
                values[:, known] if values.shape[1] == len(known) else values
                for values in (y, self.eta[r], table[r], seen.constants[r])
            )
            censored = seen.layout.event and given[-1] == 0
            if baselines := self.part.baselines:
                tails = quantiles.baseline_tails(baselines[r], y, eta)
            else:
                tails = quantiles.tails(self.part.law.declaration, y, eta, constants, rng)
            values = quantiles.residuals(tails, censored, rng)
            found.append(np.full((len(values), len(known)), np.nan))
            found[-1][:, known] = values
        return self._as_table(found)

    def _responses(self, Y: Any, event: Any, used: Bools | None) -> Responses:
        part, source = self.part, self.source
        same_rows(X=self.X, Y=Y, event=event)
        if source:
            Y = responses_of(source.observation, self.X, source.outcomes, used) if Y is None else Y
            event = event_of(source.observation, self.X) if event is None else event
        elif Y is None:
            raise TypeError("Y is needed too, since only the fit of a model finds it in X")
        n, known = self.values.shape[1], _fitted(part, self.given)
        return new_responses(part.family, part.layout, Y, n, known, self.given, event, used)

    def _each(self, function: Any, *more: Any) -> list[Any]:
        declaration = self.part.law.declaration
        pairs = zip(self.eta, self.constants, strict=True)
        return [function(declaration, eta, constants, *more) for eta, constants in pairs]

    def _as_y(self, values: Any) -> Any:
        """`_as_table`, with ordered levels in place of their numbers."""
        if levels := self.part.layout.levels:
            kind = None if len({own.dtype.kind for own in levels}) == 1 else object
            pairs = zip(levels, values, strict=True)
            values = [np.asarray(own, kind)[codes.astype(int)] for own, codes in pairs]
        return self._as_table(values)

    def _as_table(self, values: Any) -> Floats:
        table = np.concatenate(values).T
        return table[:, 0] if self.part.layout.vector and table.shape[1] == 1 else table


def _tallied(part: Part) -> bool:
    return part.family.declaration.supports[0].kind == "tallies"


def _with_totals(constants: Floats, totals: Floats | None) -> Floats:
    """Return the constants and then each row's total count, as draws of tallies need them."""
    if totals is None:
        return constants
    return np.vstack((constants[0] + 0 * totals, totals))[None]


def _fitted(part: Part, given: Container[str]) -> dict[str, Floats]:
    """Return the fit's constants that new data does not bring values of its own for."""
    return {name: v for name, v in part.constants.items() if name not in given}

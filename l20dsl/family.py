"""The public `Family`: a declaration, and all that can be worked out from it.

What needs sympy is imported on first use, so declaring a family does not load it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl import distribution
from l20dsl.compiler.functions import Cumulant
from l20dsl.compiler.kernel import CompiledKernel
from l20dsl.compiler.partial import PartialLikelihood
from l20dsl.distribution import correlated
from l20dsl.distribution.layout import Points, box, constant_settings, lay_out
from l20dsl.distribution.means import unused_by_mean
from l20dsl.dtypes import Floats
from l20dsl.errors import DeclarationError
from l20dsl.language import catalogue, combining, givens, records
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.declaring import declare
from l20dsl.language.model import Conditional
from l20dsl.language.supports import Support
from l20dsl.language.terms.predictors import Predictor
from l20dsl.progress import progress

if TYPE_CHECKING:
    from l20dsl.compiler.bounds.hessian import Bound
    from l20dsl.compiler.derivation.derivatives import Derivatives

Constants = Mapping[str, ArrayLike] | None


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Family:
    """A likelihood: the density h(y)·exp(θ·T(y) − φ(θ)), any `logpdf`, or a `loss`.

    A formula is text or a sympy expression. Its symbols set the family's shape:

    - scalar: `y` and `theta`. Several responses are independent copies.
    - fixed vector: `T` is a tuple, with `theta1, theta2, …`, or there are several `parameters`.
      The response is `y` or, on a tuple of supports, `y1, y2, …`.
    - any length: `y` and `theta` stand for each component, and `total` and `product` run over them.

    Args:
        name: What the family is called in messages and summaries.
        support: Where y lies, such as `counts` or `interval(0, 1)`, or a tuple of supports.
        T: The sufficient statistic.
        h: The base measure. Without it the family is a quasi-likelihood, with no density.
        phi: The log-normaliser. Without it, that is derived from h and T.
        logpdf: In place of h, T and φ, the log-density in y and the parameters.
        loss: In place of `logpdf`, what a fit minimises. It gives a quasi-likelihood.
        parameters: The range of each parameter of `logpdf` or `loss`, which sets its link.
            They are the components of η, in order, and stand for θ in the other arguments.
        partial: In place of any formula, Cox's partial likelihood of times in the support.
        domain: An inequality in θ, or a tuple of them, outside which there is no likelihood.
        constants: The range of each nuisance parameter, by name. Any formula may use them.
        theta: θ as a function of the linear predictor, `eta` or `eta1, eta2, …`.
        mean: E[y] as a function of θ. Without it, that is derived.
        cdf: P(Y ≤ y) as a function of y and θ. Without it, that is summed or integrated.
        sampler: A function `(theta, rng, **constants)` that returns a draw for each row of θ.
            θ is (n,) for a scalar family and otherwise (n, m), and each constant is (n,).

    The numerical methods need every constant, from `given` or from their `constants` argument.
    They broadcast as numpy does: elementwise for a scalar family, otherwise over the last axis.
    """

    declaration: Declaration
    _given: tuple[tuple[str, givens.Given], ...]

    def __init__(
        self,
        name: str,
        *,
        support: Support | Sequence[Support],
        T: object = None,
        h: object = None,
        phi: object = None,
        logpdf: object = None,
        loss: object = None,
        parameters: Mapping[str, Support] | None = None,
        partial: bool = False,
        domain: object = None,
        constants: Mapping[str, Support] | None = None,
        theta: object = None,
        mean: object = None,
        cdf: object = None,
        sampler: Callable[..., Any] | None = None,
    ) -> None:
        parts = {part: value for part, value in locals().items() if part != "self"}
        vars(self).update(declaration=declare(**parts), _given=())

    @classmethod
    def _of(cls, declaration: Declaration, fixed: Mapping[str, givens.Given]) -> Family:
        family = object.__new__(cls)
        vars(family).update(declaration=declaration, _given=tuple(fixed.items()))
        return family

    @property
    def name(self) -> str:
        """What the family is called."""
        return self.declaration.name

    @cached_property
    def fixed(self) -> Mapping[str, givens.Given]:
        """The constants that `given` has fixed, by name."""
        return MappingProxyType(dict(self._given))

    def given(self, **values: object) -> Family:
        """Fix constants, each to a number, a tuple with one per response, or a column's name."""
        declaration = self._with_cuts(values).declaration
        return self._of(declaration, givens.validate(declaration, {**self.fixed, **values}))

    def with_link(self, link: str) -> Family:
        """Return this family with η = link(E[T]), where T's constant factor is left out.

        The links are identity, log, inverse, sqrt, logit, probit and cloglog, for a scalar
        family. "canonical" drops the link of any family, so that η is θ.
        """
        return self._of(self.declaration.with_link(link), self.fixed)

    def modelling(self, constant: str) -> Family:
        """Make a constant one more component of η, the last, with the link of its range."""
        declaration = combining.modelling(self.declaration, constant)
        if constant in self.fixed:
            raise DeclarationError(f"{constant} is fixed by given, so it cannot be modelled")
        return self._of(declaration, self.fixed)

    def sharing(self, constant: str) -> Family:
        """Estimate one value of a constant for all the responses."""
        declaration = combining.sharing(self.declaration, constant)
        if constant in self.fixed:
            raise DeclarationError(f"{constant} is fixed by given, so it has no estimate to share")
        return self._of(declaration, self.fixed)

    def truncated(self, lo: float | str | None = None, hi: float | str | None = None) -> Family:
        """Return the family in which only values from lo to hi, both included, occur.

        A bound is a number, or the name of a new constant, which can then differ by row.
        """
        return self._of(combining.truncated(self.declaration, lo, hi), self.fixed)

    def censored(self, lo: float | str | None = None, hi: float | str | None = None) -> Family:
        """Return the family in which a value at or past a limit is only known to lie there.

        A limit is a number, or the name of a new constant, which can then differ by row.
        """
        return self._of(combining.censored(self.declaration, lo, hi), self.fixed)

    def inflated(self, *points: float) -> Family:
        """Give a point extra mass, the constant `inflation`; several have `inflation1`, …."""
        return self._of(combining.inflated(self.declaration, *points), self.fixed)

    def hurdle(self) -> Family:
        """Make y 0 with probability `inflation`, and otherwise a draw that is not 0."""
        return self._of(combining.hurdle(self.declaration), self.fixed)

    def ordered(self, levels: int | None = None) -> Family:
        """From a yes-or-no family with P(1) = F(η), make one with P(y ≤ j) = F(cutⱼ₊₁ − η).

        A fit counts the levels itself. With their number, the cuts are constants `cut1`, ….
        """
        if self.declaration.ordered and self.fixed:
            raise DeclarationError(
                f"{self.name} has given cuts, which serve for its density and draws. A fit finds "
                "the levels and estimates their cuts, so start from the family without them"
            )
        return self._of(combining.ordered(self.declaration, levels), {})

    def with_levels(self, levels: int) -> Family:
        """Return this ordered family on the levels 0 to `levels` − 1."""
        return self.ordered(levels)

    def correlated(self) -> Family:
        """Estimate the covariance of normal responses, which are otherwise independent."""
        return self._of(combining.with_correlation(self.declaration), {}).given(**self.fixed)

    def with_event(self) -> Family:
        """Right-censor each row in which the new constant `event` is 0. `event=` does this."""
        return self._of(combining.with_event(self.declaration), self.fixed)

    def __call__(
        self, /, *predictors: Predictor | Sequence[Predictor], **named: Predictor
    ) -> Conditional:
        """Put a linear predictor in η's place, or one for each component; see `Model`.

        A keyword gives a parameter or a constant a predictor of its own.
        """
        family = self
        for name in named:
            if name not in family.declaration.components:
                family = family.modelling(name)
        places = family.declaration.components
        return Conditional.of(family, predictors, {places[name]: p for name, p in named.items()})

    def check(self) -> str | None:
        """Raise a `DeclarationError` unless the density has total 1, and any φ is convex.

        If the numerics can neither confirm nor refute the total, return a sentence that says so.
        First use runs this by itself, except on the catalogue's own families.
        """
        from l20dsl.distribution.checking.declared import check

        return check(self.declaration, self.fixed)

    @cached_property
    def kernel(self) -> CompiledKernel | PartialLikelihood:
        """The compiled likelihood, which is checked when it is first compiled."""
        with progress(f"deriving {self.name}"):
            return distribution.checked_kernel(self.declaration, self.fixed)

    @property
    def source(self) -> str:
        """The text of the generated kernel."""
        return self.kernel.source

    @property
    def symbolic(self) -> Derivatives:
        """The sympy forms `.phi`, `.grad` and `.hessian`."""
        from l20dsl.compiler.derivation.derivatives import derivatives

        self.declaration.require_exponential("phi")
        return derivatives(self.declaration)

    def phi(self, theta: ArrayLike, *, constants: Constants = None) -> Floats:
        """Return the log-normaliser φ(θ), which is inf outside the domain."""
        cumulant, at = self._at_theta(theta, constants)
        return at.numbers(cumulant.phi(at.eta, at.constants))

    def grad(self, theta: ArrayLike, *, constants: Constants = None) -> Floats:
        """Return ∇φ(θ) = E[T], in the shape of θ."""
        cumulant, at = self._at_theta(theta, constants)
        return at.vectors(cumulant.grad(at.eta, at.constants), squeeze=self._is_scalar)

    def hessian(self, theta: ArrayLike, *, constants: Constants = None) -> Floats:
        """Return ∇²φ(θ) = Cov T: a number for each θ of a scalar family, otherwise a matrix."""
        cumulant, at = self._at_theta(theta, constants)
        values = cumulant.hessian(at.eta, at.constants)
        return at.numbers(values) if self._is_scalar else at.matrices(values)

    def logpdf(self, y: ArrayLike, eta: ArrayLike, *, constants: Constants = None) -> Floats:
        """Return log p(y | η), −inf outside the support. A class is an index or a one-hot row."""
        if self.declaration.correlated:
            return correlated.logpdf(y, eta, constants)
        declaration, at = self._lay_out(constants, eta, y)
        return at.numbers(distribution.logpdf(declaration, at.y, at.eta, at.constants))

    def cdf(self, y: ArrayLike, eta: ArrayLike, *, constants: Constants = None) -> Floats:
        """Return P(Y ≤ y | η), where the support is one-dimensional."""
        if self.declaration.correlated:
            raise DeclarationError(f"{self.name} has no joint cdf; each response's is gaussian's")
        declaration, at = self._lay_out(constants, eta, y)
        return at.numbers(distribution.cdf(declaration, at.y, at.eta, at.constants))

    def mean(self, eta: ArrayLike, *, constants: Constants = None) -> Floats:
        """Return E[y | η]: probabilities for classes, and the mean direction on the circle."""
        unused = unused_by_mean(self.declaration)
        middles = {name: span.middle for name, span in self.declaration.constants if name in unused}
        given = {**middles, **self.fixed, **(constants or {})}
        if self.declaration.correlated:
            given.pop("covariance", None)
        declaration, at = self._lay_out(given, eta)
        means = distribution.mean(declaration, at.eta, at.constants)
        return at.vectors(means, squeeze=declaration.shape is not Shape.ANY_LENGTH)

    def sample(
        self,
        eta: ArrayLike,
        seed: int | np.random.Generator | None = None,
        *,
        constants: Constants = None,
    ) -> Floats:
        """Return one draw for each η, in the shape of the mean. Classes come as one-hot rows."""
        rng = np.random.default_rng(seed)
        if self.declaration.correlated:
            return correlated.sample(eta, constants, rng)
        declaration, at = self._lay_out(constants, eta)
        draws = distribution.sample(declaration, at.eta, at.constants, rng)
        return at.vectors(draws, squeeze=declaration.shape is not Shape.ANY_LENGTH)

    def sized(self, *, columns: int | None = None, width: int | None = None) -> Family:
        """Return the family for this many columns of y, or components of η.

        That is the family itself, unless a subclass writes its formulas once the length is known.
        """
        return self

    def hessian_bound(self, lo: ArrayLike | None = None, hi: ArrayLike | None = None) -> Bound:
        """Prove a bound on λmax(∇²φ) over the domain, or over its part where lo ≤ θ ≤ hi.

        The result has a `.value`, a `.status` and a `.reason`. An any-length family takes its
        length from `lo` and `hi`. If they are single numbers, the bound holds for every length.
        """
        from l20dsl.compiler.bounds.hessian import hessian_bound

        self.declaration.require_exponential("bound on the Hessian of phi")
        settings = constant_settings(self.declaration, self.fixed)
        sides = None if lo is None and hi is None else box(self.declaration, lo, hi)
        self._require_check()
        bounds = [hessian_bound(self.declaration, constants, sides) for constants in settings]
        return max(bounds, key=lambda bound: (bound.value, bound.status == "unbounded"))

    def to_dict(self) -> dict[str, Any]:
        """Return the family as data that JSON or TOML can hold. A sampler is left out."""
        return records.to_record(self.declaration, self.fixed)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Family:
        """Rebuild a family from `to_dict`. One from the catalogue gets its sampler back."""
        family = Family._of(*records.from_record(data))
        listed = catalogue.find(family.name)
        return listed if listed == family else family

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Family):
            return NotImplemented
        return (self.declaration, self._given) == (other.declaration, other._given)

    def __hash__(self) -> int:
        return hash((self.declaration, self._given))

    def __repr__(self) -> str:
        return records.to_python(self.declaration, self.fixed)

    def _repr_latex_(self) -> str:
        from l20dsl.compiler.symbolic.latex import latex

        return latex(self.declaration, self.fixed)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self.declaration, dict(self._given))

    @property
    def _is_scalar(self) -> bool:
        return self.declaration.shape is Shape.SCALAR

    def _require_check(self) -> None:
        self.kernel  # noqa: B018

    def _with_cuts(self, constants: Mapping[str, object] | None) -> Family:
        """Give an ordered family that has no levels yet one more than there are constants."""
        uncounted = self.declaration.ordered and not self.declaration.cuts
        return self.ordered(len(constants) + 1) if uncounted and constants else self

    def _at_theta(self, theta: ArrayLike, constants: Constants) -> tuple[Cumulant, Points]:
        self.declaration.require_exponential("phi")
        natural, points = self._lay_out(constants, theta, natural=True)
        return Cumulant(natural), points

    def _lay_out(
        self,
        constants: Mapping[str, object] | None,
        eta: ArrayLike,
        y: ArrayLike | None = None,
        natural: bool = False,
    ) -> tuple[Declaration, Points]:
        """Broadcast the arguments, of which `eta` is θ if `natural`."""
        shape = np.shape(np.array(eta, object) if isinstance(eta, list | tuple) else eta)
        family = self._with_cuts(constants).sized(width=shape[-1] if shape else 1)
        family._require_check()
        declaration = family.declaration.with_link("canonical") if natural else family.declaration
        points = lay_out(declaration, {**self.fixed, **(constants or {})}, eta, y)
        givens.require_rising(points.constants if declaration.ordered else ())
        return declaration, points

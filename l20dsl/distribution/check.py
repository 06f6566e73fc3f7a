"""The test that a declaration is a distribution: φ is convex, and it normalises h·exp(θ·T).

A family is refused only on firm evidence. φ is enclosed in intervals, so a naive formula's
rounding cannot count against it, and a disagreement with an integral must survive a finer rule
and exceed that rule's own error. Where the numerics are unsure, the family passes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from l20dsl.distribution.density import Density, Integral, components, evaluator, in_domain
from l20dsl.distribution.means import integrated_mean
from l20dsl.distribution.parameters import show
from l20dsl.distribution.probes import interior_points, ordinary_constants
from l20dsl.errors import DeclarationError
from l20dsl.kernels.interface import Floats
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.symbolic.enclosure import Undefined, at_theta
from l20dsl.symbolic.formulas import formulas
from l20dsl.symbolic.intervals import Interval, arithmetic, lower, upper

_PROBES = 24
_INTEGRALS = {1: 8, 2: 3}  # by the number of nested integrals; one where there are more
_TOLERANCE = 1e-6
_SHORT_CHORD = 2.0**-10
_ADVICE = 'declare where it is finite, such as domain="{}"'


def check(declaration: Declaration, given: Mapping[str, float] | None = None) -> None:
    """Raise a `DeclarationError` that shows the θ at fault, if the declaration is wrong.

    A quasi-likelihood is tested at its `given` constants. Any other family is tested at values
    across their ranges, since a fit may estimate them.
    """
    formulas(declaration)
    rng = np.random.default_rng(0)
    widths = [2, 3] if declaration.shape is Shape.ANY_LENGTH else [len(declaration.T)]
    if declaration.constants and len(widths) == 1:
        widths *= 2
    for width in widths:
        constants = ordinary_constants(declaration, rng)
        if declaration.h is None and given:
            for j, name in enumerate(declaration.constant_names):
                constants[j] = given.get(name, constants[j])
        theta = interior_points(declaration, width, constants, _PROBES, rng)
        trial = _Trial(Density(declaration, theta, constants))
        if not theta.size:
            conditions = " and ".join(declaration.domain) or "the link is defined"
            trial.refuse(f"domain: no theta was found where {conditions}")
        trial.statistics_are_defined(rng)
        if declaration.phi is None:
            trial.converges()
            continue
        trial.is_convex()
        if declaration.h is not None:
            trial.normalises()
            trial.mean_agrees()


@dataclass(frozen=True)
class _Trial:
    """The tests at one set of constants, on θ that run from the domain's middle outwards."""

    density: Density

    @property
    def declaration(self) -> Declaration:
        return self.density.declaration

    def refuse(self, message: str) -> NoReturn:
        raise DeclarationError(f"{self.declaration.name}: {message}")

    def where(self, point: Floats, name: str = "theta") -> str:
        values = zip(self.declaration.constant_names, self.density.constants, strict=True)
        return ", ".join(f"{n} = {show(value)}" for n, value in ((name, point), *values))

    def phi(self, theta: Sequence[Any]) -> Interval:
        """Enclose φ at a point. The whole line stands for a value that cannot be told."""
        try:
            at = at_theta(self.declaration, list(theta), self.density.constants[:, 0].tolist())
            return at(formulas(self.declaration).phi)
        except Undefined as undefined:
            if not undefined.certain:
                return arithmetic().mpf([-np.inf, np.inf])
            point = np.array([upper(arithmetic().mpf(x)) for x in theta])
            condition = undefined.condition or f"{self.declaration.theta_names[0]} > 0"
            self.refuse(
                f"phi: {undefined.part} is undefined at {self.where(point)}; "
                + _ADVICE.format(condition)
            )

    def statistics_are_defined(self, rng: np.random.Generator) -> None:
        """h is a nonnegative number on the support, and T is finite wherever h is positive."""
        declaration = self.declaration
        with np.errstate(all="ignore"):
            y = np.stack(np.broadcast_arrays(*self.density.typical(64, rng)))[:, 0]
        at = evaluator(declaration, declaration.y_names, y, self.density.constants)
        log_h = np.broadcast_to(at.log(declaration.h or "1"), y.shape[1])
        if np.isnan(log_h).any():
            place = self.where(y[:, np.isnan(log_h).argmax()], "y")
            self.refuse(f"h: {declaration.h} is negative or undefined at {place}")
        T = components(declaration, at, declaration.T)
        # On a continuous support, an infinite value at a random point is an overflow.
        discrete = all(support.discrete for support in declaration.supports)
        faulty = (np.isnan(T) | (discrete & np.isinf(T) & (np.abs(y) < 2).all(0))) & (
            log_h > -np.inf
        )
        if faulty.any():
            j, column = np.argwhere(faulty)[0]
            text = declaration.T[min(j, len(declaration.T) - 1)]
            self.refuse(
                f"T: {text} is undefined at {self.where(y[:, column], 'y')}, in the support"
            )

    def is_convex(self) -> None:
        """φ lies below a long and a short chord from each probe towards the next."""
        theta = self.density.theta
        values = [self.phi(point.tolist()) for point in theta.T]
        for i in range(theta.shape[1] - 1):
            a, b = theta[:, i], theta[:, i + 1]
            for share in 1.0, _SHORT_CHORD:
                along = a[:, None] + (b - a)[:, None] * [share / 2, share]
                if not in_domain(self.declaration, along, self.density.constants).all():
                    continue
                ends = [
                    (arithmetic().mpf(x), z) for x, z in zip(a.tolist(), b.tolist(), strict=True)
                ]
                middle = self.phi([x + (z - x) * (share / 2) for x, z in ends])
                far = (
                    values[i + 1]
                    if share == 1
                    else self.phi([x + (z - x) * share for x, z in ends])
                )
                if (excess := lower(middle - (values[i] + far) / 2)) > 1e-25:
                    self.refuse(
                        f"phi is not convex: at {self.where(along[:, 0])} it is {excess:.3g} above "
                        f"its chord from {show(a)} to {show(along[:, 1])}; correct it, or limit "
                        "theta with domain="
                    )

    def moderate(self) -> Density:
        """Return the density at as many of the inner probes as there is time to integrate."""
        theta = self.density.theta
        count = _INTEGRALS.get(1 if self.density.enumerable else len(self.density.axes), 1)
        inner = theta.shape[1] * 0.55
        chosen = np.unique(((np.arange(count) + 0.5) / count * inner).astype(int))
        return replace(self.density, theta=theta[:, chosen])

    def converges(self) -> None:
        """A derived φ is finite somewhere. Where it is not, the kernel bars the way itself."""
        if self.density.enumerable or len(self.density.axes) > 1:
            return
        integral = self.density.integrate(self.density.effort._replace(tolerance=1e-2))
        if not (np.isfinite(integral.error) & np.isfinite(integral.log_mass)).any():
            self.refuse(
                f"h*exp(theta*T) has no finite total at {self.where(self.density.theta[:, 0])} "
                f"or at any other theta tried; {_ADVICE.format(self.example_domain)}"
            )

    @property
    def example_domain(self) -> str:
        return f"{self.declaration.theta_names[-1]} < 0"

    def normalises(self) -> None:
        """φ equals the logarithm of the sum or integral of h·exp(θ·T)."""
        density = self.moderate()
        if not density.integrable or (
            self.declaration.shape is Shape.ANY_LENGTH and density.sizes.count(np.inf) > 2
        ):
            return
        enclosures = [self.phi(point.tolist()) for point in density.theta.T]
        least, most = (np.array([end(x) for x in enclosures]) for end in (lower, upper))

        def disagrees(integral: Integral, trust: float) -> Any:
            slack = _TOLERANCE + 1e-9 * np.abs(integral.log_mass).clip(0, 1e12)
            diverges = np.isinf(integral.error)
            slack += np.where(diverges, 1.0, trust * integral.error)
            sure = diverges | (trust * integral.error < 0.5)
            too_low = (integral.log_mass < least - slack) & ~diverges
            return sure & (too_low | (integral.log_mass > most + slack))

        effort = density.effort
        if not disagrees(density.integrate(effort), 1).any():
            return
        finer = effort._replace(
            nodes=(effort.nodes - 1) * {1: 32, 2: 4}.get(len(density.axes), 1) + 1
        )
        integral = density.integrate(finer, lambda y: np.ones_like(y[0])[None])
        wrong = disagrees(integral, 10)
        if not wrong.any():
            return
        if (diverges := wrong & np.isinf(integral.error)).any():
            self.refuse(
                f"phi is finite at {self.where(density.theta[:, diverges.argmax()])}, but "
                f"h*exp(theta*T) has no finite total there; correct phi, or "
                + _ADVICE.format(self.example_domain)
            )
        gaps = np.where(wrong, most - integral.log_mass, 0)
        worst = np.abs(gaps).argmax()
        message = (
            f"phi is not the log-normaliser of h and T: at {self.where(density.theta[:, worst])} "
            f"it is {most[worst]:.7g} but should be {integral.log_mass[worst]:.7g}, a difference "
            f"of {gaps[worst]:.4g}"
        )
        if (
            len(gaps) > 1
            and np.isfinite(gaps).all()
            and np.ptp(gaps) < 1e-4 * abs(gaps[worst]) < 0.05
        ):
            message += (
                f"; it is the same at every theta, so h may lack a factor {np.exp(gaps[worst]):.6g}"
            )
        self.refuse(message)

    def mean_agrees(self) -> None:
        """A declared mean equals E[y], where one sum or integral can find that."""
        declaration, density = self.declaration, self.moderate()
        if declaration.mean is None or (len(density.axes) > 1 and not density.enumerable):
            return
        at = evaluator(declaration, declaration.theta_names, density.theta, density.constants)
        declared = components(declaration, at, declaration.mean)
        found, error = integrated_mean(density)
        with np.errstate(invalid="ignore"):
            gap = declared - found
            angular = np.array([[support.kind == "circle"] for support in density.supports])
            gap = np.abs(np.where(angular, 2 * np.sin(gap / 2), gap))
            wrong = (gap > 1e-3 * (np.abs(found) + 0.1)) & (error < 1e-6) & (np.abs(found) < 1e9)
        if wrong.any():
            i = wrong.any(axis=0).argmax()
            self.refuse(
                f"mean: at {self.where(density.theta[:, i])} it is {show(declared[:, i])}, "
                f"but E[y] is {show(found[:, i])}"
            )

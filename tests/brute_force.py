"""Small random problems, and the objective of each subset by numpy and scipy alone.

SEEDS=0:1000 makes the tests that draw such problems use those seeds.
"""

import itertools
import math
import os
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from l20dsl import families
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.problem import Penalty
from l20dsl.engine.swap.search import Swap
from l20dsl.engine.working_set import WorkingSet
from l20dsl.selection.regression import Observed, regression

LEAST_SQUARES = families.gaussian.given(variance=1)
FAMILIES = {
    "least squares": LEAST_SQUARES,
    "gaussian": families.gaussian,
    "known variances": families.gaussian,
    "poisson": families.poisson,
    "bernoulli": families.bernoulli,
    "binomial": families.binomial,
    "multinomial": families.multinomial,
    "gamma": families.gamma.given(shape=1),
}
_CONSTANTS = {"known variances": "variance", "binomial": "trials"}


class Case(NamedTuple):
    """One family's data. `groups` labels columns from 0, and `keep` is the last of them."""

    kind: str
    X: np.ndarray
    Y: np.ndarray  # NaN where a response is missing
    offset: np.ndarray
    constant: np.ndarray  # each row's variance or trials, or ones
    groups: np.ndarray
    repeats: np.ndarray | None = None
    weights: np.ndarray | None = None
    keep: tuple[int, ...] = ()
    intercept: bool = True
    ridge: float = 0.0
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @property
    def count(self):
        return self.groups.max() + 1 - len(self.keep)

    @property
    def mass(self):
        if self.weights is not None:
            return self.weights / self.weights[self.weights > 0].mean()
        return np.ones(len(self.X)) if self.repeats is None else self.repeats

    @property
    def constants(self):
        return {_CONSTANTS[self.kind]: self.constant} if self.kind in _CONSTANTS else {}

    @property
    def options(self):
        """The keywords that `fit` and `regression` share."""
        names = "repeats", "weights", "groups", "keep", "intercept", "ridge"
        return {name: getattr(self, name) for name in names} | {"missing": "drop"}

    def call(self, function, **options):
        """Call `fit` or `path`."""
        options |= self.options | {"offset": self.offset, "constants": self.constants}
        return function(self.X, self.Y, FAMILIES[self.kind], **options)

    def search(self, clock=None, observed=None, X=None):
        """Return a default solver that has not begun."""
        own = Observed(FAMILIES[self.kind], self.Y, self.offset, constants=self.constants)
        data = regression(self.X if X is None else X, observed or [own], **self.options)
        working = WorkingSet(data.pose()[0])
        bounds = np.tile(self.bounds, (self.X.shape[1], 1)).T
        penalty = Penalty(self.ridge, bounds if np.isfinite(bounds).any() else None)
        return Swap(working, clock or Clock(), 0, Refitter(working, penalty))

    def objective(self, support):
        X = self.X[:, np.isin(self.groups, [*support, *self.groups[list(self.keep)]])]
        X = X - self.intercept * np.average(X, axis=0, weights=self.mass)
        spread = np.sqrt(np.average(X**2, axis=0, weights=self.mass))
        spread = np.where(spread > 1e-12, spread, 1e150)
        A = np.column_stack((np.ones((len(X), int(self.intercept))), X / spread))
        ridge = self.ridge * (np.arange(A.shape[1]) >= self.intercept)
        limits = np.outer(np.append([math.inf] * self.intercept, spread), [-1, 1])
        limits[int(self.intercept) :] = np.outer(spread, self.bounds)
        if not A.size:
            A, ridge, limits = np.zeros((len(A), 1)), np.zeros(1), np.array([[-1.0, 1.0]])
        Y, mass = np.nan_to_num(self.Y), self.mass[:, None] * ~np.isnan(self.Y)
        if self.kind not in ("least squares", "gaussian", "known variances"):
            return _glm(self, A, Y, mass, ridge, limits)
        responses = zip((Y - self.offset).T, mass.T, strict=True)
        return sum(_gaussian(self, A, y, weights, ridge, limits) for y, weights in responses)


def _gaussian(case, A, y, weights, ridge, limits):
    def at(log_variance):
        variance = case.constant * math.exp(log_variance)
        root = np.sqrt(weights / variance)
        stacked = np.vstack((A * root[:, None], np.diag(np.sqrt(ridge))))
        target = np.append(y * root, 0 * ridge)
        if np.isfinite(case.bounds).any():
            coef = optimize.lsq_linear(stacked, target, limits.T, "bvls", tol=1e-13).x
        else:
            coef = np.linalg.lstsq(stacked, target, rcond=1e-10)[0]
        return (
            np.square(target - stacked @ coef).sum() / 2 + weights @ np.log(math.tau * variance) / 2
        )

    if case.kind != "gaussian":
        return at(0.0)
    if ridge.any():
        return optimize.minimize_scalar(at, bounds=(-5, 5), options={"xatol": 1e-6}).fun
    rss = 2 * at(0.0) - weights.sum() * math.log(math.tau)
    return at(math.log(rss / weights.sum()))


def _glm(case, A, Y, weights, ridge, limits):
    trials, base = case.constant[:, None], 0.0
    if case.kind == "poisson":
        base = special.gammaln(Y + 1)
    elif case.kind == "binomial":
        base = -np.log(special.comb(trials, Y))

    def objective(flat):
        B = flat.reshape(A.shape[1], -1)
        eta = case.offset + A @ B
        if case.kind == "poisson":
            loss, slope = np.exp(eta) - Y * eta, np.exp(eta) - Y
        elif case.kind == "gamma":
            loss, slope = eta + Y * np.exp(-eta), 1 - Y * np.exp(-eta)
        elif case.kind == "multinomial":
            log_chance = eta - np.logaddexp.reduce(eta, axis=1, keepdims=True)
            loss, slope = -Y * log_chance, np.exp(log_chance) - Y
        else:
            loss, slope = trials * np.logaddexp(0, eta) - Y * eta, trials * special.expit(eta) - Y
        pull = ridge[:, None] * B
        value = (weights * (loss + base)).sum() + (pull * B).sum() / 2
        return value, (A.T @ (weights * slope) + pull).ravel()

    bounds = optimize.Bounds(*limits.repeat(Y.shape[1], axis=0).T)
    start, options = np.zeros(len(bounds.lb)), {"ftol": 1e-15, "gtol": 1e-7, "maxcor": 30}
    return optimize.minimize(objective, start, jac=True, bounds=bounds, options=options).fun


def seeds(count):
    return range(*map(int, os.environ.get("SEEDS", f"0:{count}").split(":")))


def draw(kind, seed, n=70, p=7, signal=0.3, q=2):
    """Return correlated columns and weak signals, which leave many subsets in contention."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 2)) @ rng.standard_normal((2, p))
    d = 3 if kind == "multinomial" else q
    eta = X @ (rng.normal(0, signal, (p, d)) * (rng.random((p, 1)) < 0.6)) / math.sqrt(p / 3)
    constant = np.ones(n)
    if kind == "poisson":
        Y = rng.poisson(np.exp(eta))
    elif kind == "bernoulli":
        Y = rng.random(eta.shape) < special.expit(eta)
    elif kind == "binomial":
        constant = rng.integers(1, 9, n)
        Y = rng.binomial(constant[:, None], special.expit(eta))
    elif kind == "gamma":
        Y = rng.exponential(np.exp(eta))
    elif kind == "multinomial":
        Y = np.eye(d)[(eta + rng.gumbel(size=eta.shape)).argmax(axis=1)]
    else:
        constant = rng.uniform(0.2, 5, n) if kind == "known variances" else constant
        Y = eta + rng.standard_normal(eta.shape) * np.outer(constant**0.5, np.geomspace(0.5, 2, d))
    return Case(kind, X, Y.astype(float), np.zeros((n, d)), constant * 1.0, np.arange(p))


def with_options(case, seed):
    """Switch each option on at random, and make some columns skewed or rare."""
    rng, (n, p) = np.random.default_rng([seed, 1]), case.X.shape
    changes = {"intercept": bool(rng.random() < 0.7), "X": case.X.copy()}
    if rng.random() < 0.5:
        changes["ridge"] = float(rng.choice([0.5, 5.0, 50.0]))
    if rng.random() < 0.4:
        changes["groups"] = np.array([0, 1, 0, 2, 2, 3, *range(4, p - 2)])
    if rng.random() < 0.4:
        changes["keep"] = (p - 1,)
    if rng.random() < 0.3:
        changes["repeats"] = rng.choice([0, 0.5, 1, 3], n, p=[0.1, 0.3, 0.3, 0.3])
    elif rng.random() < 0.4:
        changes["weights"] = rng.lognormal(5, 0.7, n) * (rng.random(n) < 0.9)
    if rng.random() < 0.4:
        changes["offset"] = rng.normal(0, 0.3, case.offset.shape)
    if rng.random() < 0.4 and case.kind != "multinomial":
        missing = (rng.random(case.Y.shape) < 0.15) & (np.arange(case.Y.shape[1]) > 0)
        changes["Y"] = np.where(missing, np.nan, case.Y)
    if rng.random() < 0.4:
        changes["X"][:, 0], changes["X"][:, 3] = np.exp(case.X[:, 0] / 2), case.X[:, 3] > 0.5
    return case._replace(**changes)


def every_subset(count, objective, most=None):
    sizes = range((count if most is None else most) + 1)
    subsets = (s for size in sizes for s in itertools.combinations(range(count), size))
    return {support: objective(support) for support in subsets}


def least(values, k, penalty=0.0):
    return min(v + penalty * len(s) for s, v in values.items() if k is None or len(s) <= k)

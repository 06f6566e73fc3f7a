"""How often 95% intervals cover the truth, on a fixed support.

    python benchmarks/interval_coverage.py  # every case, 1,000 draws each
    python benchmarks/interval_coverage.py gamma clusters --draws 200

Each line has the mean coverage of the coefficients, the least and greatest of any one, and that of
each constant. With 1,000 draws one figure has a Monte Carlo error of 0.7.
"""

import argparse
import warnings
from functools import cache, partial

import numpy as np

import l20dsl as l20
from l20dsl import families

N = 400
SLOPES = np.array([0.3, -0.2, 0.0])
CONSTANTS = {"trials": 10, "shape": 3.0, "r": 3.0, "df": 5.0, "power": 1.5, "dispersion": 0.3}
INTERCEPTS = {
    "com_poisson": [2.0, 1.5],
    "dirichlet": [3.0, 4.0, 5.0],
    "negative_multinomial": [-2.0, -2.0, -2.0],
}


def columns(rng, n=N):
    """A normal column, a binary one and a skewed one, each of spread about 1."""
    return np.column_stack([rng.normal(size=n), 2.0 * (rng.random(n) < 0.3), rng.gamma(4, 0.5, n)])


def truth_of(intercept, slopes=SLOPES):
    return np.vstack([intercept, np.outer(slopes, np.ones(np.size(intercept)))])


def catalogue(name, rng, n=N):
    """The family is right, and all its constants but the required ones are estimated."""
    family = getattr(families, name)
    declaration, X = family.declaration, columns(rng, n)
    family = family.given(**{c: CONSTANTS[c] for c in declaration.required})
    constants = {c: CONSTANTS.get(c, 2.0) for c in declaration.constant_names}
    constants = {c: value for c, value in constants.items() if c not in family.fixed}
    width = 3 if declaration.shape.name == "ANY_LENGTH" else declaration.width
    truth = truth_of(INTERCEPTS.get(name, [0.5] * width), SLOPES / width)
    if name in ("multinomial", "multinomial_counts"):
        truth = truth * [1, 0, -1]
    eta = truth[0] + X @ truth[1:]
    total = {"total": 20} if declaration.supports[0].kind == "tallies" else {}
    y = family.sample(eta[:, 0] if width == 1 else eta, rng, constants=constants | total)
    return l20.fit(X, y, family, k=3), truth, constants


def ordinal(rng, n=N):
    X = columns(rng, n)
    y = np.digitize(X @ SLOPES + rng.logistic(size=n), [-1, 1])
    return l20.fit(X, y, families.ordinal, k=3), truth_of(np.nan), {"cut1": -1, "cut2": 1}


def cox(rng, n=N):
    X = columns(rng, n)
    times, ends = rng.exponential(np.exp(-X @ SLOPES)), rng.exponential(2, n)
    fit = l20.fit(X, np.minimum(times, ends), families.cox, k=3, event=times < ends)
    return fit, truth_of(np.nan), {}


def multivariate_gaussian(rng, n=N):
    X = columns(rng, n)
    Y = (X @ SLOPES + rng.normal(size=n))[:, None] + rng.normal(size=(n, 2))
    return l20.fit(X, Y, families.multivariate_gaussian, k=3), truth_of([0, 0]), {"variance": 2}


BOX_COX = l20.Family(
    "Box-Cox Poisson",
    support=l20.counts,
    h="1/factorial(y)",
    T="y",
    phi="exp(theta)",
    theta="log(1 + lam*eta)/lam",
    constants={"lam": l20.reals},
)


def estimated_link(rng):
    X, truth = rng.uniform(-2, 2, (1000, 2)), truth_of(6.0, [1.5, 0.5])
    y = rng.poisson((1 + 0.5 * (truth[0] + X @ truth[1:])[:, 0]) ** 2)
    return l20.fit(X, y, BOX_COX, k=2), truth, {"lam": 0.5}


def wrong_variance(rng):
    """A Poisson fit to negative binomial counts."""
    X = columns(rng)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X @ SLOPES)))
    return l20.fit(X, y, families.poisson, k=3), truth_of(1.0), {}


def small_sample(rng):
    """Thirty rows whose spread grows with a column."""
    X = columns(rng, 30)
    y = X @ SLOPES + rng.normal(size=30) * np.exp(X[:, 0] / 2)
    return l20.fit(X, y, families.gaussian, k=3), truth_of(0.0), {}


def curved(rng, n):
    X = rng.uniform(-2, 2, (n, 2))
    return X, rng.gamma(4, np.exp(0.5 * X[:, 0] + 0.5 * X[:, 0] ** 2) / 4)


@cache
def best_approximation():
    fit = l20.fit(*curved(np.random.default_rng(1), 1_000_000), families.gamma, k=2)
    return np.vstack([fit.intercept, fit.coef]), {"shape": fit.constants["shape"][0]}


def wrong_mean(rng):
    """A log-link gamma that lacks a square. The target is the fit to a million rows."""
    return l20.fit(*curved(rng, N), families.gamma, k=2), *best_approximation()


def survey_weights(rng):
    """The chance of being sampled depends on y and on a lognormal factor."""
    X = columns(rng, 8000)
    y = rng.logistic(size=8000) < X @ SLOPES - 0.5
    chance = np.minimum(0.05 * (1 + 2 * y) * rng.lognormal(0, 0.7, 8000), 1)
    seen = rng.random(8000) < chance
    fit = l20.fit(X[seen], y[seen], families.bernoulli, k=3, weights=1 / chance[seen])
    return fit, truth_of(-0.5), {}


def clusters(rng):
    """Fifty clusters of 2 to 20 counts, with a frailty and two columns for each cluster."""
    cluster = np.repeat(np.arange(50), rng.integers(2, 21, 50))
    X = columns(rng, 50)[cluster]
    X[:, 2] = rng.normal(size=len(X))
    y = rng.poisson(np.exp(1 + X @ SLOPES) * rng.gamma(4, 0.25, 50)[cluster])
    return l20.fit(X, y, families.poisson, k=3, clusters=cluster), truth_of(1.0), {}


def gaussian_clusters(rng):
    cluster = np.repeat(np.arange(50), 8)
    X = columns(rng, 50)[cluster] + columns(rng) / 2
    y = X @ SLOPES + rng.normal(size=50)[cluster] + rng.normal(size=N)
    return l20.fit(X, y, families.gaussian, k=3, clusters=cluster), truth_of(0.0), {"variance": 2}


def rare_column(rng):
    """A Gaussian fit to lognormal values, with a column that is nonzero in eight rows."""
    X, y = (np.arange(N) < 8)[:, None], rng.lognormal(size=N) - np.exp(0.5)
    return l20.fit(X, y, families.gaussian, k=1), truth_of(np.nan, [0.0]), {}


OTHERS = (
    ordinal,
    cox,
    multivariate_gaussian,
    estimated_link,
    wrong_variance,
    small_sample,
    wrong_mean,
    survey_weights,
    clusters,
    gaussian_clusters,
    rare_column,
)
CASES = {name: partial(catalogue, name) for name in families.__all__}
CASES |= {case.__name__: case for case in OTHERS}


def coverage(case, draws, seed=0):
    """Return the percentage of draws that cover each coefficient, and each constant by name."""
    rng, hits = np.random.default_rng(seed), []
    for _ in range(draws):
        fit, truth, constants = case(rng)
        table, truth = fit.intervals(), truth[fit.part.lines]
        target = np.append(truth, [constants.get(c, np.nan) for c in table["term"][truth.size :]])
        hits.append((table["lower"].to_numpy() <= target) & (target <= table["upper"].to_numpy()))
    shares = 100 * np.mean(hits, axis=0)
    named = zip(table["term"][truth.size :], shares[truth.size :], strict=True)
    coefficients = shares[: truth.size][~np.isnan(truth.ravel())]
    return coefficients, {name: share for name, share in named if name in constants}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.cases or CASES:
        shares, constants = coverage(CASES[name], options.draws, options.seed)
        others = "".join(f"  {constant} {share:.1f}" for constant, share in constants.items())
        print(f"{name:24} {shares.mean():.1f} ({shares.min():.1f} to {shares.max():.1f}){others}")


if __name__ == "__main__":
    main()

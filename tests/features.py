"""One small table, and a case on it for each option and each kind of likelihood."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import l20dsl as l20
from l20dsl.model.specification import find_family

NAMES, PER_ROW = list("abcdefgh"), ("weights", "repeats", "clusters")


def table():
    rng, n = np.random.default_rng(3), 120
    data = pd.DataFrame(rng.normal(size=(n, len(NAMES))), columns=NAMES)
    data["b"] += data.a
    data["y"] = y = 2 * data.a - data.b + 0.25 * data.c + 0.22 * data.d + rng.normal(size=n)
    data = data.assign(
        floored=y.clip(lower=0),
        grade=np.digitize(y, [-1, 0, 1]),
        count=rng.negative_binomial(2, 2 / (2 + np.exp(1 + data.a / 2))) * (rng.random(n) < 0.7),
        time=np.exp(y / 2),
        dead=1 * (rng.random(n) < 0.7),
        w=rng.uniform(0.2, 3, n),
        copies=rng.integers(0, 4, n),
        ward=np.arange(n) // 3,
        z=y / 2 + data.a + rng.normal(size=n),
        cured=rng.binomial(9, rng.beta(3 * np.exp(data.a), 3)),
        high=1 * (y + rng.logistic(size=n) > 0),
    )
    length = np.hypot(y, data.z)
    return data.assign(ill=9 - data.cured, east=y / length, north=data.z / length)


DATA = table()
GAPS = DATA.assign(a=DATA.a.mask(DATA.index % 11 == 0), y=DATA.y.mask(DATA.index % 13 == 1))

DECLARED = {
    "logistic": {
        "support": "reals",
        "logpdf": "-(y - mu)/s - log(s) - 2*log(1 + exp(-(y - mu)/s))",
        "parameters": {"mu": "reals"},
        "constants": {"s": "positive"},
    },
    "pseudo-Huber": {
        "support": "reals",
        "loss": "sqrt(1 + (y - mu)**2)",
        "parameters": {"mu": "reals"},
    },
    "normal with sd = mean": {
        "support": "reals",
        "h": "1/sqrt(2*pi)",
        "T": ["y", "y**2"],
        "phi": "-theta1**2/(4*theta2) - log(-2*theta2)/2",
        "domain": "theta2 < 0",
        "theta": ["exp(-eta)", "-exp(-2*eta)/2"],
    },
}
_DECLARED = {name: l20.Family.from_dict({"name": name} | d) for name, d in DECLARED.items()}


@dataclass
class Case:
    options: dict = field(default_factory=dict)
    family: str = "gaussian"
    y: str | list = "y"
    event: str | None = None
    verb: str = "fit"
    average: bool = False

    @property
    def data(self):
        return GAPS if "missing" in self.options else DATA

    @property
    def declared(self):
        return find_family(self.family, _DECLARED)

    def vectors(self, data):
        columns = {name: self.options.get(name) for name in PER_ROW} | {"event": self.event}
        return {name: data[column].to_numpy() for name, column in columns.items() if column}

    def chosen(self, result):
        if not isinstance(result, l20.CrossValidation):
            return result
        return result.average() if self.average else result.best()

    def on_arrays(self, container=np.asarray, data=None, **more):
        data = self.data if data is None else data
        X, y = container(data[NAMES].to_numpy()), data[self.y].to_numpy()
        options = self.options | self.vectors(data) | more
        return getattr(l20, self.verb)(X, y, self.declared, **options)

    def on_model(self):
        model = l20.Model(self.declared(l20.sparse(NAMES)).observe(self.y, event=self.event))
        return getattr(model, self.verb)(self.data, **self.options)


OPTIONS = {
    "weights": {"weights": "w"},
    "repeats": {"repeats": "copies"},
    "clusters": {"clusters": "ward"},
    "drop": {"missing": "drop"},
    "fill": {"missing": "fill"},
    "bounds": {"bounds": (0, None)},
    "ridge": {"ridge": 30.0},
    "fdr": {"fdr": 0.6},
    "alpha": {"alpha": 1e-30},
    **{name: {"solver": name, "penalty": 20.0} for name in ("linf1", "scad", "mcp")},
}
LIKELIHOODS = {
    "logpdf": Case(family="logistic"),
    "loss": Case(family="pseudo-Huber"),
    "curved": Case(family="normal with sd = mean", y="time"),
    "sharing": Case(family="negative_binomial.sharing(r)", y=["count", "cured"]),
    "modelling": Case(family="gaussian.modelling(variance)"),
    "truncated": Case(family="gaussian.truncated(lo=0)", y="time"),
    "censored": Case(family="gaussian.censored(lo=0)", y="floored"),
    "inflated": Case(family="poisson.inflated(0)", y="count"),
    "hurdle": Case(family="poisson.hurdle()", y="count"),
    "event": Case(family="weibull", y="time", event="dead"),
    "cox": Case(family="cox", y="time", event="dead"),
    "ordinal": Case(family="ordinal", y="grade"),
    "probit": Case(family="ordinal.with_link(probit)", y=["grade", "cured"]),
    "multivariate_gaussian": Case(family="multivariate_gaussian", y=["y", "z"]),
    **{name: Case(family=name) for name in ("student_t", "huber", "gumbel", "skew_normal")},
    "log_logistic": Case(family="log_logistic", y="time"),
    "tweedie": Case(family="tweedie", y="floored"),
    "generalized_poisson": Case(family="generalized_poisson", y="cured"),
    "beta_binomial": Case(family="beta_binomial.given(trials=9)", y="cured"),
    "multinomial_counts": Case(family="multinomial_counts", y=["cured", "ill", "count"]),
    "dirichlet_multinomial": Case(family="dirichlet_multinomial", y=["cured", "ill", "count"]),
    "ising": Case(family="ising", y=["high", "dead"]),
    "von_mises_fisher": Case(family="von_mises_fisher", y=["east", "north"]),
}
CASES = {
    **{name: Case(options) for name, options in OPTIONS.items()},
    **LIKELIHOODS,
    "cox with everything": replace(
        LIKELIHOODS["cox"], options={"weights": "w", "clusters": "ward", "missing": "fill"}
    ),
    "effort": Case({"effort": 0.0}),
    "auto": Case({"ridge": "auto"}, verb="cross_validate"),
    "average": Case({"ridge": "auto"}, verb="cross_validate", average=True),
    "infer": Case({"clusters": "ward"}, verb="infer"),
}


def facts(fit):
    """What any change to the likelihood, the selection or the sampling would move."""
    table = fit.to_frame()
    if table.stderr.notna().any():
        table = fit.intervals(naive=True)
    by_output = np.argsort(pd.factorize(table.output)[0], kind="stable")
    return np.r_[fit.loglik, table.iloc[by_output].select_dtypes("number").to_numpy().ravel()]

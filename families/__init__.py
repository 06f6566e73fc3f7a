"""The catalogue of families: a file for each, written with the public API alone."""

from l20dsl.families.bernoulli import bernoulli
from l20dsl.families.beta import beta
from l20dsl.families.binomial import binomial
from l20dsl.families.bivariate_bernoulli import bivariate_bernoulli
from l20dsl.families.com_poisson import com_poisson
from l20dsl.families.continuous_bernoulli import continuous_bernoulli
from l20dsl.families.dirichlet import dirichlet
from l20dsl.families.exponential import exponential
from l20dsl.families.gamma import gamma
from l20dsl.families.gaussian import gaussian
from l20dsl.families.gaussian_location_scale import gaussian_location_scale
from l20dsl.families.hurdle_poisson import hurdle_poisson
from l20dsl.families.inverse_gaussian import inverse_gaussian
from l20dsl.families.lognormal import lognormal
from l20dsl.families.multinomial import multinomial
from l20dsl.families.negative_binomial import negative_binomial
from l20dsl.families.negative_multinomial import negative_multinomial
from l20dsl.families.poisson import poisson
from l20dsl.families.tweedie import tweedie
from l20dsl.families.von_mises import von_mises
from l20dsl.families.weibull import weibull
from l20dsl.families.zero_inflated_poisson import zero_inflated_poisson
from l20dsl.families.zero_truncated_poisson import zero_truncated_poisson

__all__ = [
    "bernoulli",
    "beta",
    "binomial",
    "bivariate_bernoulli",
    "com_poisson",
    "continuous_bernoulli",
    "dirichlet",
    "exponential",
    "gamma",
    "gaussian",
    "gaussian_location_scale",
    "hurdle_poisson",
    "inverse_gaussian",
    "lognormal",
    "multinomial",
    "negative_binomial",
    "negative_multinomial",
    "poisson",
    "tweedie",
    "von_mises",
    "weibull",
    "zero_inflated_poisson",
    "zero_truncated_poisson",
]

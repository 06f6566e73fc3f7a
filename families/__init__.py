"""The catalogue of families: a file for each, written with the public API alone."""

from l20dsl.families.bernoulli import bernoulli
from l20dsl.families.beta import beta
from l20dsl.families.beta_binomial import beta_binomial
from l20dsl.families.binomial import binomial
from l20dsl.families.bivariate_bernoulli import bivariate_bernoulli
from l20dsl.families.com_poisson import com_poisson
from l20dsl.families.continuous_bernoulli import continuous_bernoulli
from l20dsl.families.cox import cox
from l20dsl.families.dirichlet import dirichlet
from l20dsl.families.dirichlet_multinomial import dirichlet_multinomial
from l20dsl.families.exponential import exponential
from l20dsl.families.gamma import gamma
from l20dsl.families.gaussian import gaussian
from l20dsl.families.gaussian_location_scale import gaussian_location_scale
from l20dsl.families.generalized_poisson import generalized_poisson
from l20dsl.families.gumbel import gumbel
from l20dsl.families.huber import huber
from l20dsl.families.hurdle_poisson import hurdle_poisson
from l20dsl.families.inverse_gaussian import inverse_gaussian
from l20dsl.families.ising import ising
from l20dsl.families.log_logistic import log_logistic
from l20dsl.families.lognormal import lognormal
from l20dsl.families.multinomial import multinomial
from l20dsl.families.multinomial_counts import multinomial_counts
from l20dsl.families.multivariate_gaussian import multivariate_gaussian
from l20dsl.families.negative_binomial import negative_binomial
from l20dsl.families.negative_multinomial import negative_multinomial
from l20dsl.families.ordinal import ordinal
from l20dsl.families.poisson import poisson
from l20dsl.families.skew_normal import skew_normal
from l20dsl.families.student_t import student_t
from l20dsl.families.tweedie import tweedie
from l20dsl.families.von_mises import von_mises
from l20dsl.families.von_mises_fisher import von_mises_fisher
from l20dsl.families.weibull import weibull
from l20dsl.families.zero_inflated_poisson import zero_inflated_poisson
from l20dsl.families.zero_truncated_poisson import zero_truncated_poisson

__all__ = [
    "bernoulli",
    "beta",
    "beta_binomial",
    "binomial",
    "bivariate_bernoulli",
    "com_poisson",
    "continuous_bernoulli",
    "cox",
    "dirichlet",
    "dirichlet_multinomial",
    "exponential",
    "gamma",
    "gaussian",
    "gaussian_location_scale",
    "generalized_poisson",
    "gumbel",
    "huber",
    "hurdle_poisson",
    "inverse_gaussian",
    "ising",
    "log_logistic",
    "lognormal",
    "multinomial",
    "multinomial_counts",
    "multivariate_gaussian",
    "negative_binomial",
    "negative_multinomial",
    "ordinal",
    "poisson",
    "skew_normal",
    "student_t",
    "tweedie",
    "von_mises",
    "von_mises_fisher",
    "weibull",
    "zero_inflated_poisson",
    "zero_truncated_poisson",
]

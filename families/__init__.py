"""The catalogue of families: a file for each, written with the public API alone."""

from .bernoulli import bernoulli as bernoulli
from .beta import beta as beta
from .beta_binomial import beta_binomial as beta_binomial
from .binomial import binomial as binomial
from .bivariate_bernoulli import bivariate_bernoulli as bivariate_bernoulli
from .com_poisson import com_poisson as com_poisson
from .continuous_bernoulli import continuous_bernoulli as continuous_bernoulli
from .cox import cox as cox
from .dirichlet import dirichlet as dirichlet
from .dirichlet_multinomial import dirichlet_multinomial as dirichlet_multinomial
from .exponential import exponential as exponential
from .gamma import gamma as gamma
from .gaussian import gaussian as gaussian
from .gaussian_location_scale import gaussian_location_scale as gaussian_location_scale
from .generalized_poisson import generalized_poisson as generalized_poisson
from .gumbel import gumbel as gumbel
from .huber import huber as huber
from .hurdle_poisson import hurdle_poisson as hurdle_poisson
from .inverse_gaussian import inverse_gaussian as inverse_gaussian
from .ising import ising as ising
from .log_logistic import log_logistic as log_logistic
from .lognormal import lognormal as lognormal
from .multinomial import multinomial as multinomial
from .multinomial_counts import multinomial_counts as multinomial_counts
from .multivariate_gaussian import multivariate_gaussian as multivariate_gaussian
from .negative_binomial import negative_binomial as negative_binomial
from .negative_multinomial import negative_multinomial as negative_multinomial
from .ordinal import ordinal as ordinal
from .poisson import poisson as poisson
from .skew_normal import skew_normal as skew_normal
from .student_t import student_t as student_t
from .tweedie import tweedie as tweedie
from .von_mises import von_mises as von_mises
from .von_mises_fisher import von_mises_fisher as von_mises_fisher
from .weibull import weibull as weibull
from .zero_inflated_poisson import zero_inflated_poisson as zero_inflated_poisson
from .zero_truncated_poisson import zero_truncated_poisson as zero_truncated_poisson

__all__ = [name for name in dir() if not name.startswith("_")]

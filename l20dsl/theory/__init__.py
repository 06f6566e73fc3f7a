"""The quantities in the theory of ℓ2,0 regression, as tools that work for any family."""

from l20dsl.theory.divergences import hellinger2, kl
from l20dsl.theory.risk import hellinger_risk, oracle
from l20dsl.theory.separation import Separation, degree_of_separation
from l20dsl.theory.simulation import Draw, simulate
from l20dsl.theory.studies import study

__all__ = [
    "Draw",
    "Separation",
    "degree_of_separation",
    "hellinger2",
    "hellinger_risk",
    "kl",
    "oracle",
    "simulate",
    "study",
]

"""All that the engine knows of a family.

Arrays are C-ordered float64 with the n observations last. A family is applied to q responses at
once. One response has `columns` columns of y and m columns of η, both 1 for a scalar family.
"""

from __future__ import annotations

from typing import Protocol

from l20dsl.dtypes import Floats


class Kernel(Protocol):
    """A compiled negative log-likelihood, −log p(y | η) = loss(η, terms) + base.

    `address` points to the C function that evaluates one response:

        void evaluate(int64 n, int64 m, double *eta, double *terms,
                      double *loss, double *gradient, double *curvature)

    It reads `eta` (m, n) and `terms` (t, n), and writes every entry of `loss` (n), `gradient`
    (m, n) and `curvature` (1 + 2·rank, m, n). The curvature is the Fisher information in η of an
    exponential family, and the Hessian, which may be indefinite, of any other loss:

        W[a, b] = (a == b)·curvature[0, a] + Σᵣ curvature[1 + 2r, a]·curvature[2 + 2r, b].

    The loss is relative to the saturated fit where that can be derived. It is +inf, never NaN,
    outside the domain or past overflow, and that row's other outputs then mean nothing.
    """

    @property
    def address(self) -> int:
        """The address of `evaluate` in this process."""

    @property
    def rank(self) -> int:
        """The number of outer products in the curvature: 0 if it is diagonal."""

    @property
    def coupled(self) -> bool:
        """Whether the rows' losses depend on one another, as in a partial likelihood."""

    @property
    def fisher(self) -> bool:
        """Whether the curvature is the Fisher information of an exponential family."""

    @property
    def observed(self) -> bool:
        """Whether the curvature is the Hessian of the loss at the observed y."""

    @property
    def convex(self) -> bool:
        """Whether the loss is proven convex in η, link included, for all fixed constants."""

    @property
    def quadratic(self) -> bool:
        """Whether m = 1 and the loss is proven to be ½·a·(η − z)² on all the reals.

        Here a depends on the constants alone, and z on y and the constants.
        """

    @property
    def dispersion(self) -> tuple[int, float] | None:
        """(i, power) if the kernel is quadratic and constant i, c > 0, only sets its scale.

        That is: a ∝ c^(−power), z is free of c, and base = −½·log a + a term free of c.
        """

    def prepare_address(self, by_row: bool) -> int:
        """Return the address of the C function behind `prepare`, which takes one response:

            void prepare(int64 n, int64 columns, double *y, double *constants,
                         double *terms, double *base)

        `constants` is (c, n) if `by_row`, and otherwise (c,).
        """

    def prepare(self, y: Floats, constants: Floats) -> tuple[Floats, Floats]:
        """Do the work that η does not enter.

        Takes y (q, columns, n) and the constants in their declared order, (q, c, n) or
        (q, c, 1). Returns `terms` (q, t, n) and `base` (q, n). For a quasi-likelihood,
        loss + base is φ − θ·T, or the declared loss.
        """

    def evaluate(self, eta: Floats, terms: Floats) -> tuple[Floats, Floats, Floats]:
        """Call the C function from Python, and return the loss, gradient and curvature."""

    def start(self, y: Floats, constants: Floats, weights: Floats) -> Floats:
        """Return for each response an η, (q, m), that is inside the domain for every row."""

    def null_space(self, m: int) -> Floats:
        """Return orthonormal rows (r, m) along which η never changes the likelihood."""

    def with_barrier(self) -> Kernel | None:
        """Return this kernel plus −μ·Σ log g(η) over the inequalities g > 0 that limit η.

        Its `terms` are this kernel's with one more row, which holds μ. The barrier's curvature
        is μ·∇g∇gᵀ/g². Returns None if no finite η can leave the domain.
        """

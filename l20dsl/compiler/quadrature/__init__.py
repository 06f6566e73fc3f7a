"""Compiled sums and integrals along a line, for a derived φ, tails, means and quantiles.

The ends of the range, the integrand's breaks and its modes are *anchors*. Between two anchors the
integrand has no peak, so each *flank*, from an anchor to the middle of the gap, is integrated in
the logarithm of the distance from its anchor. That suits any location, scale and weight of tail.
The commonest integrand, a smooth one on the whole line, first tries the cheaper `trapezoid`.
"""

from l20dsl.compiler.quadrature.methods import enumeration, moments, quantile

METHODS = {"enumeration": enumeration, "moments": moments, "quantile": quantile}

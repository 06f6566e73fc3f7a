"""Bounds from the fit on all of a node's columns, which need neither a ridge nor independence.

root          the least-squares problem, reduced by QR
search        a depth-first search in compiled code, made of the five files below
tree          its resumable node loop
factors       a least-squares problem at each node, and from it the bounds of the node's children
pairs         the last two levels of a least-squares search, in one sweep
relaxation    Newton's bound, for an objective that is not quadratic
dispersion    the bound for an estimated dispersion under a ridge
nonnegative   the bound for least squares whose coefficients have signs
"""

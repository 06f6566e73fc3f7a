"""Branch and bound, which proves a subset best or says how far from best it can be.

proof        runs the search, refits what it proposes, and states the gap
tree         the resumable node loop
factors      a least-squares problem at each node, and from it the bounds of the node's children
pairs        the last two levels of a least-squares search, in one sweep
model        the least-squares problem at the root: the objective itself, or else a guide to it
relaxation   Newton's bound, for an objective that is not quadratic
dispersion   the bound for an estimated dispersion under a ridge
"""

from l20dsl.engine.exact.proof import prove

__all__ = ["prove"]

"""Branch and bound, which proves a subset best or says how far from best it can be.

proof          runs a search, refits what it proposes, and states the gap
choice         picks the bound that suits the problem
perspective/   bounds from a ridge, or from the least eigenvalue of a Gram matrix
qr/            bounds from the fit on all of a node's columns, for collinear X or no ridge
framework/     what they share: the goal, its least-squares form, and the queue of nodes
"""

from l20dsl.engine.exact.proof import prove

__all__ = ["prove"]

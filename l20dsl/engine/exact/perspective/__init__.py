"""Bounds from the perspective relaxation, for an objective that has a ridge or can spare one.

dual         the bound at any point, and the groups that it fixes in or out
losses       the smooth part of the objective: by the kernels, or by a Gram matrix
relaxation   raises a node's bound by proximal gradient steps
dive         branches
ridge        the bound for any convex loss with a ridge, on a working set of X
eigenvalue   the bound for least squares, with the Gram matrix's least eigenvalue as the ridge
"""

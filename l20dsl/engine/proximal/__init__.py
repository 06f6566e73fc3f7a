"""Proximal gradient: ℓ2,0-PG, ℓ2,0-IIHT, and the row penalties that shrink.

`smooth` is the part of the objective that has a gradient, `rules` the rest with its proximal map,
and `step` one step. `descent` is the loop around it, which `hard` and `shrinking` complete.
"""

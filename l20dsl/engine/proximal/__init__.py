"""Proximal gradient: ℓ2,0-PG, ℓ2,0-IIHT and the ℓ2,1 baseline, which differ only in a threshold.

`rules` has the three thresholds, `step` one proximal step, and `descent` the loop around it.
"""

"""A modelling language for row-sparse (ℓ2,0) multivariate GLMs."""

"""The terms of a model as they are written: formulas, factors and linear predictors."""

"""Formulas as sympy expressions: read, rewritten in stable forms, and differentiated."""

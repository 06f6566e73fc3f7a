"""The catalogue of families."""

"""A model's terms on a table: factors, splines and arithmetic, expanded into columns."""

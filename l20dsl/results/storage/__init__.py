"""Saved fits: strict, versioned JSON that holds no code and opens with no data."""

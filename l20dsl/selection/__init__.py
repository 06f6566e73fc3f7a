"""The ways to fit: one size, a path, cross-validation and stability selection."""

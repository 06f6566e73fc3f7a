"""Models: named terms and observations, and how they read a table."""

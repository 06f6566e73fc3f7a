"""The search for collinear columns, and for a likelihood without a ridge."""

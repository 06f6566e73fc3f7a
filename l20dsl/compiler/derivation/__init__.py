"""From a declaration to its log-likelihood in η, the derivatives of that, and what is proven."""

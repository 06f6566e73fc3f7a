"""Normal responses with a mean for each, and a covariance among them that is estimated."""

from l20dsl.families.gaussian import gaussian

multivariate_gaussian = gaussian.correlated()

"""Two yes-or-no responses with log odds ratio theta3.

theta1 and theta2 are the log odds of each response when the other is 0.
"""

from l20dsl import Family, binary

bivariate_bernoulli = Family(
    "bivariate_bernoulli",
    support=(binary, binary),
    h="1",
    T=("y1", "y2", "y1*y2"),
)

"""One of several classes, with probabilities softmax(theta)."""

from l20dsl import Family, classes

multinomial = Family(
    "multinomial",
    support=classes,
    h="1",
    T="y",
    phi="log(total(exp(theta)))",
)

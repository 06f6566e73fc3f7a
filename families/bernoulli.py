"""Yes or no, with log odds theta: p(y) = exp(theta·y) / (1 + exp(theta))."""

from l20dsl import Family, binary

bernoulli = Family("bernoulli", support=binary, h="1", T="y", phi="log(1 + exp(theta))")

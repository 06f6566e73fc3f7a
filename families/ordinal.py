"""Ordered levels with P(y ≤ j) = F(cutⱼ − eta), where the link sets F."""

from l20dsl import Family, binary

ordinal = Family("ordinal", support=binary, h="1", T="y", phi="log(1 + exp(theta))").ordered()

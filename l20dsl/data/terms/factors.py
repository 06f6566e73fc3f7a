from l20dsl.language.terms.factors import Factor  # noqa: F401

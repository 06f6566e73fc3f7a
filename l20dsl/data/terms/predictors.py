from l20dsl.language.terms.predictors import Predictor, dense, offset, rest, sparse  # noqa: F401

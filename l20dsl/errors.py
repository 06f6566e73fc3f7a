"""What l20dsl raises and warns."""


class DataError(ValueError):
    """The data cannot be used. The message names the cause and the place."""


class DeclarationError(ValueError):
    """A family or a model is declared wrongly. The message names the part at fault."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before its optimality test passed."""


class SeparationWarning(UserWarning):
    """The likelihood has no finite maximiser, so a weak ridge holds the coefficients."""

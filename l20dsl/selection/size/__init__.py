"""Choose the number of groups: by a penalty for each, or by a rate of false ones."""

from l20dsl.selection.size.walk import by_error_rate, by_penalty

__all__ = ["by_error_rate", "by_penalty"]

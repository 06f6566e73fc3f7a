"""Times whose hazard is exp(eta) times any baseline, fitted by Efron's partial likelihood."""

from l20dsl import Family, inf, interval

cox = Family("cox", support=interval(0, inf, closed="left"), partial=True)

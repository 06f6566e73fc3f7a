"""The default solver: iterated local search on a quadratic model, confirmed by refits."""

"""From formulas to machine code: emit source, compile it with numba and cache it."""

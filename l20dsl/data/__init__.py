"""Users' arrays and frames, checked and turned into the engine's problem."""

"""Groups, per-group metrics, intervals and selection rules. Arrays in, no torch."""

"""Groups, per-group metrics, intervals and selection rules. Works on NumPy arrays and does not import torch."""

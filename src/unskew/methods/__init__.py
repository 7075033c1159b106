"""The remedies, and the sweeps that tune them."""

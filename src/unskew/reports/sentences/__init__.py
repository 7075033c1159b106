"""The three-part summary of each kind of run."""

"""What a model relies on and where it fails, computed in memory."""

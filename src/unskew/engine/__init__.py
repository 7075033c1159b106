"""The loop, checkpoints, devices and feature extraction."""

"""The training loop, devices, checkpoints, executors and feature extraction."""

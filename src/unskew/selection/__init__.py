"""Model selection: validation sets, sweeps, thresholds and ties."""

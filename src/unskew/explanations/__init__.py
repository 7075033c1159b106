"""Showing what a shortcut is: the column scan, heatmaps, and descriptions of slices."""

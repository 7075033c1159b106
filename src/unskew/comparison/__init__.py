"""Comparing methods in memory: which can run, fitting them, recommending one, and scoring it."""

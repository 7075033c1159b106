"""Encoders and classifiers, and how they are found, saved and exported."""

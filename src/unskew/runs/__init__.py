"""The run folder: its format, reading and atomic writing."""

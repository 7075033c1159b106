"""The HTML report and its plots, made from a run folder alone."""

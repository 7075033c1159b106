"""The HTML report and its plots, built only from a run folder."""

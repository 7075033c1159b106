"""Support for `unskew reproduce`: reading a recipe, planning its runs and tabulating their results."""

"""`unskew reproduce`: from a recipe to its runs, and from those to its tables."""

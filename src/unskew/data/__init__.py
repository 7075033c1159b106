"""The rows that everything works on, in memory: their groups, splits, copies and checks."""

"""The sections of the report. Each function turns results into blocks, and none writes HTML."""

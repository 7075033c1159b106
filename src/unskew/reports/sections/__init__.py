"""The sections of the pages. Each function turns results into blocks, and knows no HTML."""

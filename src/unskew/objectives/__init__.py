"""How a batch is scored."""

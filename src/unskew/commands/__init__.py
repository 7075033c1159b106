"""One module per command. Each reads its inputs, calls the core and writes the results."""

"""The three opening sentences, for each kind of run."""

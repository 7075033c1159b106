"""The local page on which a user answers."""

"""Flags in, tables and progress out. The only package that prints."""

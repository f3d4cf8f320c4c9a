"""The calling convention: how Python's arguments and results map to those of an IR function."""

"""The commands of `python -m s2sgrad`."""

"""What `python -m s2sgrad` does."""

"""`scipy.linalg`. The `overwrite` options only permit a write, and none is made."""

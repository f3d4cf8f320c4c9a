"""What `scipy.special` needs beyond the ufuncs that are primitives."""

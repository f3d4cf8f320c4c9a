"""Complex numbers and arrays, written over their real and imaginary parts."""

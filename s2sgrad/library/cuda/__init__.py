"""What Numba's CUDA API and CuPy have beyond NumPy. Neither is imported: see `registry.CUDA`."""

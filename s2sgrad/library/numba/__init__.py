"""The loops around the kernels of Numba's ufuncs and stencils, and the search in a typed dict."""

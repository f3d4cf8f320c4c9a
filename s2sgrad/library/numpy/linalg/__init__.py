"""`numpy.linalg`. Like NumPy, it computes in double precision and then rounds the result."""

"""Sparse Jacobians: columns that share no row get one colour, and one tangent finds them all."""

"""The derivatives of an integral: those of a quadrature, and of its two ends."""

"""Translates calls that only Python can make, and decides when each one runs.

w = scipy.special.roots_legendre(n)[1]    # pure, on arguments: it runs once, at entry
row = next(reader)                        # it has an effect: compiled code calls back, in turn
"""

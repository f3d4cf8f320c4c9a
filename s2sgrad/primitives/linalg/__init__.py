"""Dense linear algebra on single float64 matrices.

`routines` are LAPACK's calls, which have no derivatives. The other modules give each operation a
rule in terms of whole matrices, and say which routines compute it once no more derivatives are to
be taken. Operations on one matrix then share its factorisation as a common subexpression.
"""

"""May-alias analysis: which arrays and objects may be the same, and what a write changes.

b = a if c else np.zeros(n)    # b gets a cell of its own, and the flag b_is_a = c
b[0] = 1.0                     # writes to b's cell only
return a[0]                    # reads b's cell if b_is_a, and else a's
"""

"""One workload a file, which holds:

KIND                 "loops" or "arrays"
objective(*args)     differentiated by its first argument
inputs(small=False)  NumPy arguments. The small ones suit the emulator
jax_peers(*args)     {variant: (f, rest)}: the jitted `f(args[0], *rest)` gives value and gradient.
                     A variant with "TF32" in its name is reported, but does not count
"""

"""Translates what crosses the function's boundary: inputs, outputs and changes to arguments.

def f(model, x):             # parameters: x, and the arrays and numbers in `model`
    model.calls += 1         # a change: an output, which Python then stores in `model`
    return {"y": RATE * x}   # RATE: a hidden parameter. The result is {"y": Output(0)}
"""

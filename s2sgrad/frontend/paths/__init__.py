"""Leaves out of the code what a call does not need, behind exits that a later call may take.

    if x > 50: <untranslatable>         ->    if x > 50: exit
    y = 1j * r if c else -r; f(y)       ->    exit unless c; y = 1j * r; f(y)

A call that takes an exit has changed nothing. It gets code for its own path, or the refusal.
"""

"""Passes that control rounding, and checks for NaN and inf."""

"""Layers to test, and their textbook definitions."""

"""Passes that give arrays their memory: copies, buffers and arguments."""

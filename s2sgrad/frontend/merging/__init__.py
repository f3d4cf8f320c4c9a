"""Where paths meet."""

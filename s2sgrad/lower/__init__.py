"""From arrays as values to loops over memory."""

"""pandas' columns and tables, once they hold computed values."""

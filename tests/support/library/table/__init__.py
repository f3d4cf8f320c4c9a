"""The rows that `test_table.py` checks: each module here has a list `ROWS`."""

"""Tools that look inside a gradient: `watch` with its reports, and `find_nonfinite`."""

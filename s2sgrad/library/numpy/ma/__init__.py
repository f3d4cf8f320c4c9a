"""`numpy.ma`. It is loaded only once that has been imported."""

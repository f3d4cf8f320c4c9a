"""What the tests share: checkers, generators of programs, and tables of cases."""

"""`freshdex doctor`: checks that only read."""

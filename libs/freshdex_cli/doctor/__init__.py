"""`freshdex doctor`: checks that leave everything as it was."""

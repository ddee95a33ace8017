"""`freshdex up`: the four services and their three servers, as children of one process."""

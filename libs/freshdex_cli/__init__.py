"""The `freshdex` command."""

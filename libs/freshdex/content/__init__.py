"""From a document's bytes to the chunks that are searched."""

PARSER_VERSION = 1
"""Raised when the same bytes would give other chunks, which needs a new generation."""

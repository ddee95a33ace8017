"""The service's answers as text for a terminal."""

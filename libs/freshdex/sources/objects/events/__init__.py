"""Each vendor's events: who sent them, and which keys they name."""

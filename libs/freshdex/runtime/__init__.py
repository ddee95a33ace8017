"""What each service is given, and how it is run."""

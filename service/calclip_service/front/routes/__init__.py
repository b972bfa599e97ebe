"""Each route parses, calls and replies."""

"""A spam filter as a library."""

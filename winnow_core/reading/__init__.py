"""Bytes and files to Messages."""

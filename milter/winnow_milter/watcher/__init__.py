"""Turns what people do in their IMAP folders into lessons."""

"""Replay labelled mail on a throw-away model, and measure the result."""

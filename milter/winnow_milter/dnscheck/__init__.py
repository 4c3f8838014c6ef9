"""Evidence about the sender, from DNS."""

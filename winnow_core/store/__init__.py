"""What is kept on disk: the journal, and the model that replays it."""

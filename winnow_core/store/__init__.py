"""What is kept: the journal of lessons, and the model file that is its replay.

Scoring needs only `view`, `model`, `replies` and `files`, which import no database code.
"""

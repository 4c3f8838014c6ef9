"""Message to features: the one path for scoring, learning and explaining."""

import re

from winnow_core.features.fields import fields
from winnow_core.message import Message


def tokens(message: Message, keep_dates: bool = False) -> list[tuple[str, str]]:
    """Every word-level token, with the name of its view."""
    return [
        (name, word.decode().lower())
        for name, line in fields(message, keep_dates).items()
        for word in re.findall(rb"[A-Za-z0-9\x80-\xff]+", line)
    ]

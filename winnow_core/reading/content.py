"""What a part shows and hides, and how parts add up. Filler never uses up a limit."""

import re
from collections.abc import Iterable
from itertools import islice

import pcre2

from winnow_core import limits

_NO_WIDTH = (
    "\0-\x08\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\ufe00-\ufe0f\ufeff\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_BLANK = " \t\r\x0b\x0c\xa0\u115f\u1160\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2800\u3000\u3164\uffa0"
_FILLER = pcre2.compile(
    f"([{_NO_WIDTH}])[{_NO_WIDTH}]++"
    f"|(?=[{_BLANK}\n][{_BLANK}{_NO_WIDTH}\n])[{_BLANK}{_NO_WIDTH}]*+(\n)?[{_BLANK}{_NO_WIDTH}\n]*+"
)
_ADDRESS = pcre2.compile(
    r"""(?i)(?:https?://|ftp://|\bwww\.)[^\s<>"\x80-\xff]*[^\s<>"'.,;:!?)\]\x80-\xff]""".encode()
)
_WORD = re.compile(r"[^\W\d_]{3,12}")

_SAMPLE_WORDS = 16
_SAMPLE_CHARACTERS = 600


def squeezed(text: str) -> str:
    """Each run of blanks as one, and each run of characters without width as its first."""
    result: str = _FILLER.sub("${1:-${2:- }}", text)
    return result


def extended(text: str, more: str, limit: int) -> str:
    if len(text) >= limit or not more:
        return text
    joined = f"{text}\n{more}" if text else more
    return (squeezed(joined) if len(joined) > limit else joined)[:limit]


class Content:
    __slots__ = ("hidden", "links", "rank", "text", "typed")

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.hidden = ""
        self.rank = 0  # of alternatives, clients show the highest
        self.typed = ""  # plain text, in which clients turn addresses into links
        self.links: dict[tuple[str, str], None] = {}

    def add(self, other: "Content") -> None:
        """What is shown after this."""
        self.text = extended(self.text, other.text, limits.TEXT)
        self.hidden = extended(self.hidden, other.hidden, limits.HIDDEN)
        self.typed = extended(self.typed, other.typed, limits.TEXT)
        self.rank = max(self.rank, other.rank)
        if other.links:
            self.add_links(other.links)

    def add_links(self, links: Iterable[tuple[str, str]]) -> None:
        for link in links:
            if len(self.links) >= limits.LINK_COUNT:
                break
            self.links[link] = None

    def all_links(self) -> tuple[tuple[str, str], ...]:
        for match in islice(_ADDRESS.finditer(self.typed.encode()), limits.LINK_COUNT):
            address = match[0][: limits.LINK_TARGET].decode()
            target = f"http://{address}" if address[0] in "wW" else address
            self.links[target[: limits.LINK_TARGET], address[: limits.LINK_TEXT]] = None
        return tuple(self.links)[: limits.LINK_COUNT]

    def or_else(self, later: "Content") -> "Content":
        """The alternative that a client shows (RFC 2046, 5.1.4). If the other says something else, that is hidden."""
        shown, other = (later, self) if later._preference() >= self._preference() else (self, later)
        if other._differs_from(shown):
            shown.hidden = extended(shown.hidden, other.text, limits.HIDDEN)
        return shown

    def _preference(self) -> tuple[bool, int]:
        return bool(self.text or self.links or self.hidden), self.rank

    def _differs_from(self, shown: "Content") -> bool:
        """By a sample of words from both ends, as comparing all would double the cost of ordinary mail."""
        text = self.text
        if len(text) > 2 * _SAMPLE_CHARACTERS:
            text = (
                text[:_SAMPLE_CHARACTERS].rpartition(" ")[0]
                + " "
                + text[-_SAMPLE_CHARACTERS:].partition(" ")[2]
            )
        words = [word for word in text.split() if "/" not in word]
        sample = _WORD.findall(" ".join(words[:: len(words) // _SAMPLE_WORDS + 1]))[: 2 * _SAMPLE_WORDS]
        missing = [word for word in sample if word not in shown.text and word not in shown.hidden]
        if missing:
            folded = shown.text.lower()
            missing = [word for word in missing if word.lower() not in folded]
        return len(missing) * 8 > len(sample)

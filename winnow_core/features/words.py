"""Finds and hashes all the tokens of a message at once, with no Python object for each."""

import string
from bisect import bisect_right
from functools import cache
from itertools import accumulate
from typing import Self

import msgspec
import numpy as np
import pcre2
from numpy.typing import NDArray

from winnow_core.features.fields import TERMS

FIELD_BYTES = 10_000

Hashes = NDArray[np.uint32]
Places = NDArray[np.intp]

_WORD_BYTES = f"{string.ascii_letters}{string.digits}$".encode() + bytes(range(128, 256))
_ONLY_WORDS = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(256)).lower()

_other_capitals = pcre2.compile(r"[^\P{Lu}A-Z]+")
_BASE = 0x9E3779B1


class Words(msgspec.Struct, frozen=True):
    """The tokens of all fields, in order. Each Chinese or Japanese character is a token."""

    names: list[str]
    text: bytes  # the fields, each with a blank before it
    offsets: list[int]  # of those blanks, and of the last one
    firsts: list[int]  # the number of each field's first token, and then of all tokens
    edges: Places  # for each token, the place of the byte before it and of its last byte
    hashes: Hashes

    @classmethod
    def of(cls, fields: dict[str, bytes]) -> Self:
        lines = [
            line.strip()[:FIELD_BYTES] if line.isascii() else _in_small_letters(line)
            for line in fields.values()
        ]
        text = b" ".join([b"", *lines, b""])
        offsets = [*accumulate([len(line) + 1 for line in lines], initial=0)]
        terms = offsets[-len(TERMS) - 1]
        letters = np.frombuffer(text[:terms].translate(_ONLY_WORDS) + text[terms:].lower(), np.uint8)
        inside = letters != 32
        edges = (inside[1:] != inside[:-1]).nonzero()[0]
        if not text.isascii():
            edges = _cut_ideographs(letters, inside, edges)
        before = edges[::2]
        # A token's hash is a polynomial in its bytes, so one running sum over the text gives all of them.
        powers, inverses = _powers(len(text).bit_length())
        sums = (letters * powers[: len(text)]).cumsum(dtype=np.uint32).take(edges)
        hashes = (sums[1::2] - sums[::2]) * inverses.take(before)
        return cls([*fields], text, offsets, before.searchsorted(offsets).tolist(), edges, hashes)

    def field(self, token: int) -> str:
        return self.names[bisect_right(self.firsts, token) - 1]

    def spell(self, first: int, last: int) -> str:
        """The text from one token through another."""
        return self.text[self.edges[2 * first] + 1 : self.edges[2 * last + 1] + 1].decode().lower()


def _in_small_letters(line: bytes) -> bytes:
    """ASCII capitals stay, to show the text's shape. The others cannot be folded byte by byte later."""
    text = line.strip()[:FIELD_BYTES].decode(errors="ignore")
    small: str = _other_capitals.sub(r"\L$0", text)
    return small.encode()


def _cut_ideographs(letters: NDArray[np.uint8], inside: NDArray[np.bool_], edges: Places) -> Places:
    leads = (letters >= 0xE3) & (letters <= 0xE9)  # of U+3000 to U+9FFF, which take three bytes
    around = leads.copy()
    around[3:] |= leads[:-3]
    cuts = (around[1:] & inside[1:] & inside[:-1]).nonzero()[0]
    return np.sort(np.concatenate([edges, cuts, cuts]))


@cache
def _powers(bits: int) -> list[Hashes]:
    return [np.full(1 << bits, pow(_BASE, n, 1 << 32), np.uint32).cumprod(dtype=np.uint32) for n in (1, -1)]

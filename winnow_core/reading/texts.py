"""One text part, from pieces of its encoded bytes to its Content. It stops working once it has enough."""

import codecs
import io
import re

from winnow_core import limits
from winnow_core.reading import charsets
from winnow_core.reading.content import Content, squeezed
from winnow_core.reading.html import Page
from winnow_core.reading.kinds import Kind
from winnow_core.reading.tally import Tally
from winnow_core.reading.transfer import MIXED, Transfer

# The type of a stretch whose parts could not be told apart.
UNMARKED = "unmarked"

_RANKS = {"text/html": 2, "text/plain": 1}
_PAGES = ("text/html", "text/enriched", "text/richtext", "text/x-amp-html", "text/watch-html")
_LOOKS_LIKE_A_PAGE = re.compile(rb"(?i)<(?:html|body|table|div|font|br|p|a href)\b")
_META_CHARSET = re.compile(rb"""(?i)<meta[^<>]{1,200}?charset ?= ?["']?([\w-]{1,40})""")
_META_BYTES = 2048


class Plain:
    def __init__(self, joins_lines: bool = False) -> None:
        self.content = Content()
        self._joins_lines = joins_lines

    def feed(self, window: str, last: bool) -> None:
        text = self.content.text + (window.replace(" \n", "") if self._joins_lines else window)
        text = text.strip() if last else text.lstrip()
        self.content.text = squeezed(text)[: limits.TEXT] if len(text) > limits.TEXT else text

    def close(self) -> Content:
        self.content.typed = self.content.text
        return self.content


class Text:
    """Windows are cut from the decoded text, so they fall alike whatever the line ends."""

    _form: Plain | Page
    _decoder: io.IncrementalNewlineDecoder | None = None
    _pending = ""
    _full = False

    def __init__(self, kind: Kind, tally: Tally) -> None:
        self._kind, self._tally = kind, tally
        mixed = kind.type == UNMARKED and kind.encoding != "base64"
        self._transfer = Transfer(MIXED if mixed else kind.encoding, tally.notes)

    def feed(self, piece: bytes) -> None:
        if not self._full:
            for block in self._transfer.feed(piece):
                self._read(block, False)

    def close(self) -> Content:
        if not self._full:
            self._read(self._transfer.close(), True)
        content = self._form.close()
        content.rank = _RANKS.get(self._kind.type, 0)
        return content

    def _read(self, block: bytes, last: bool) -> None:
        text = self._pending + self._characters(block, last)
        while not self._full and (last or len(text) > limits.WINDOW_CHARACTERS):
            window, text = text[: limits.WINDOW_CHARACTERS], text[limits.WINDOW_CHARACTERS :]
            self._form.feed(window, last and not text)
            self._tally.characters += len(window)
            spent = self._tally.characters > limits.SOURCE_CHARACTERS
            if spent:
                self._tally.notes.append("limit:source")
            self._full = spent or not text or len(self._form.content.text) >= limits.TEXT
        self._pending = text

    def _characters(self, block: bytes, last: bool) -> str:
        decoder = self._decoder = self._decoder or self._start(block)
        try:
            text = decoder.decode(block, last)
        except UnicodeError:  # the ISO 2022 codecs give up on an escape sequence that has no end
            decoder.reset()
            text = block.decode("ascii", "replace").replace("\r", "")
        return charsets.valid(text) if self._codec == "utf-7" else text

    def _start(self, block: bytes) -> io.IncrementalNewlineDecoder:
        kind = self._kind
        codec = kind.codec
        if kind.type in _PAGES or (kind.type == UNMARKED and _LOOKS_LIKE_A_PAGE.search(block)):
            self._form = Page(self._tally)
            codec = codec or _declared_in_page(block)
        else:
            self._form = Plain(kind.joins_lines)
        self._codec = charsets.codec_for(block, codec)
        self._tally.codec = self._tally.codec or codec
        decoder = codecs.getincrementaldecoder(self._codec)("replace")
        return io.IncrementalNewlineDecoder(decoder, translate=True)


def _declared_in_page(block: bytes) -> str:
    meta = _META_CHARSET.search(block[: 2 * _META_BYTES].replace(b"\r", b""), 0, _META_BYTES)
    codec = charsets.codec_named(meta[1].decode()) if meta else ""
    # A page that could be read this far is not in UTF-16, whatever it says.
    return "" if codec.startswith(("utf-16", "utf-32")) else codec

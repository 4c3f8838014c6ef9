"""Tags and texts in order, sorted into what a client shows and what it hides.

It keeps the open elements as the HTML standard does, implied ends included, but builds no tree and reopens
nothing. So its time is linear, which that of a full parser is not.
"""

from collections.abc import Mapping

from winnow_core import limits
from winnow_core.reading.elements import (
    ANCHOR,
    CELL,
    CLOSE,
    CODES,
    INLINE,
    ITEM,
    NOTHING,
    ROW,
    TABLE,
    Element,
)
from winnow_core.reading.styles import Look, Style, inside

# In the result a link is LINK, its target, LINK_TEXT, its text, LINK_END.
LINK, LINK_TEXT, LINK_END = b"\2", b"\3", b"\4"

_A, _P, _TABLE, _TR = (CODES[name] for name in ("a", "p", "table", "tr"))
_LISTS = [CODES[name] for name in ("ul", "ol", "dl", "select", "table")]
_SECTIONS = {bytes([CODES[name]]) for name in ("tbody", "thead", "tfoot")}
_PAGE = Look()


class Layout:
    def __init__(self) -> None:
        self._open = bytearray(1)
        # For each open element: the look of its text, the look that its rows and cells inherit, and its last
        # gap. The looks differ in a table, as text outside its cells is shown before it.
        self._frames = [(_PAGE, _PAGE, b"")]

    def run(
        self, pieces: list[bytes], elements: Mapping[bytes, Element], targets: Mapping[bytes, bytes]
    ) -> tuple[bytes, bytes]:
        """The shown and the hidden text of pieces that are text and tag in turn, and start with a tag."""
        shown: list[bytes] = []
        hidden: list[bytes] = []
        opened, frames = self._open, self._frames
        look = frames[-1][0]
        each = iter(pieces)
        for tag, text in zip(each, each, strict=True):
            kind, code, gap, style = elements[tag]
            if kind == CLOSE:
                if opened[-1] == code:
                    del opened[-1]
                    gap = frames.pop()[2]
                else:
                    gap += self._close(code)
                if look.hidden:
                    hidden.append(gap or b" " * (not frames[-1][0].hidden))
                    gap = b"" if look.gone and frames[-1][0].gone else gap
                look = frames[-1][0]
            elif kind != NOTHING and len(opened) < limits.HTML_NESTING:
                if kind == INLINE:
                    look = inside(look, style) if style else look
                    frames.append((look, look, gap))
                    opened.append(code)
                else:
                    gap = self._begin(kind, code, gap, style, targets[tag])
                    look = frames[-1][0]
            if look.hidden:
                hidden.append(gap + text)
                if not look.gone:
                    shown.append(b"\n" if b"\n" in gap else b"" if look.tiny and not gap else b" ")
            else:
                shown.append(gap)
                shown.append(text)
        return b"".join(shown), b"".join(hidden)

    def _begin(self, kind: int, code: int, gap: bytes, style: Style | None, target: bytes) -> bytes:
        opened, frames = self._open, self._frames
        end, ended = gap, b""
        if kind in (CELL, ROW):
            table = opened.rfind(_TABLE)
            if table < 0:
                return b""
            if code != _TR and kind == ROW:
                keep = table
            else:
                keep = opened.rfind(_TR, table) if kind == CELL else -1
                keep = keep if keep > 0 else table + (bytes(opened[table + 1 : table + 2]) in _SECTIONS)
            if keep + 1 < len(opened):
                self._pop(keep + 1)
            outside, outer, _ = frames[-1]
            look = inside(outer, style) if style else outer
            frames.append((look if kind == CELL else outside, look, end))
        else:
            if kind == ANCHOR:
                ended = self._close(_A) if _A in opened else b""
                if target:
                    gap, end = gap + LINK + target + LINK_TEXT, LINK_END + gap
            elif kind == ITEM and opened.rfind(code) > max(map(opened.rfind, _LISTS)):
                ended = self._close(code)
            elif _P in opened:
                ended = self._close(_P)
            outer = frames[-1][0]
            look = inside(outer, style) if style else outer
            frames.append((outer if kind == TABLE else look, look, end))
        opened.append(code)
        return ended + gap

    def _close(self, code: int) -> bytes:
        """Ends the innermost such element and all inside it, unless a table lies between."""
        at = self._open.rfind(code)
        return self._pop(at) if at > 0 and at >= self._open.rfind(_TABLE) else b""

    def _pop(self, at: int) -> bytes:
        ends = b"".join([end for look, _, end in self._frames[at:] if not look.gone])
        del self._open[at:], self._frames[at:]
        return ends

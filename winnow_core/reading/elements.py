"""What an HTML tag does to the text around it: how it nests, whether it parts words, and how it is styled."""

import zlib
from functools import lru_cache
from typing import NamedTuple

from winnow_core.reading.sheets import Sheets
from winnow_core.reading.styles import Style, style_of

# What a tag does to the open elements.
CLOSE, INLINE, NOTHING, CELL, ROW, BLOCK, ITEM, TABLE, ANCHOR = range(9)

_KINDS = {
    NOTHING: "area base basefont bgsound br col embed frame head hr image img input link meta param source track wbr",
    CELL: "td th caption",
    ROW: "tr tbody thead tfoot",
    BLOCK: "address article aside blockquote center details dialog dir div dl fieldset figcaption figure footer "
    "form h1 header hgroup legend listing main menu nav ol p pre section summary ul xmp",
    ITEM: "li dd option",
    TABLE: "table",
    ANCHOR: "a",
    INLINE: "b big body button em font html i s select small span strong sub sup template textarea u",
}
_KIND = {name: kind for kind, names in _KINDS.items() for name in names.split()}
# These close each other.
_SAME = {"h2": "h1", "h3": "h1", "h4": "h1", "h5": "h1", "h6": "h1", "th": "td", "dt": "dd"}
# A byte for each name, so that the open elements can be searched at the speed of bytes.
CODES = {name: code for code, name in enumerate(_KIND, 1)}
_BOXES = ("br", "hr", "button", "select", "textarea", "body")
_DEFAULTS = {
    "a": "color:#00e",
    "template": "display:none",
    "noembed": "display:none",
    "button": "background:#ddd",
}


class Element(NamedTuple):
    kind: int
    code: int
    gap: bytes  # what stands for its edges in the text
    style: Style | None


def element(outline: bytes, sheets: Sheets) -> Element:
    """From a tag's outline: name, class, id, the declarations that its attributes imply, and its own."""
    name, classes, identity, implied, own = outline.decode(errors="replace").split("\1")
    certain, possible = sheets.declarations(name, classes, identity) if sheets.rules else ("", "")
    return _element(name, f"{implied};{certain};{own}", possible)


def _element(name: str, declarations: str, possible: str) -> Element:
    closing = name.startswith("/")
    name = name.removeprefix("/")
    name = _SAME.get(name, name)
    kind = _KIND.get(name, INLINE) if name else NOTHING
    code = CODES.get(name) or 128 + zlib.crc32(name.encode()) % 128
    gap = b"\n" if name in _BOXES or kind not in (INLINE, NOTHING, ANCHOR) else b""
    if closing:
        # Browsers make an element of a stray </p> or </br>, and read on after </body>.
        ignored = kind == NOTHING or name in ("body", "html")
        return Element(NOTHING if ignored else CLOSE, code, gap if name in ("p", "br") else b"", None)
    style = style_of(f"{_DEFAULTS.get(name, '')};{declarations}", possible)
    if style and (style.gone or style.display in ("inline", "contents")) and name != "br":
        gap = b""
    elif style and style.display and kind != NOTHING:
        gap = b"\n" if not style.display.startswith("inline") else b" "
    return Element(kind, code, b"" if style and style.gone else gap, style)


_NO_SHEETS = Sheets()


@lru_cache(4096)
def unsheeted_element(outline: bytes) -> Element:
    return element(outline, _NO_SHEETS)

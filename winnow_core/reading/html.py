"""HTML to its shown text, hidden text and links, a window at a time, in linear time and bounded memory."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache

import pcre2

from winnow_core import limits
from winnow_core.reading.content import Content, squeezed
from winnow_core.reading.elements import Element, element, unsheeted_element
from winnow_core.reading.layout import LINK, LINK_END, LINK_TEXT, Layout
from winnow_core.reading.sheets import Sheets
from winnow_core.reading.tally import Tally

# All white space becomes a blank, which frees the control characters to be our marks.
_BLANKS = bytes.maketrans(b"\t\n\f\r", b"    ")
_MARKS = bytes(range(6))

_ATTRIBUTES = rb"""(?:[^>=]++|= *+(?:"[^"]*+"|'[^']*+'|(?!["'])[^ >]*+))*+"""
# The tokens of the HTML standard, 13.2.5. What the window cuts short comes last and keeps its "<" or "&".
_TOKEN = pcre2.compile(
    rb"(?is)(?|<(?!(?:style|title|script)[ />])(/?[a-z]%(attributes)s)>"
    rb"|(?:<!--(?:-?>|(?:[^-]++|-(?!-!?>))*+--!?>) *+(?=<!--))*+<!--(?:-?>|(?:[^-]++|-(?!-!?>))*+--!?>)()"
    rb"|<(?:!(?!--)|\?|/(?![a-z]))[^>]*+>()"
    rb"|<((style|title)%(attributes)s>(?:[^<]++|<(?!/\2[ />]))*+)(?=<)"
    rb"|<script%(attributes)s>(?:[^<]++|<(?!/script[ />]))*+(?=<)()"
    rb"|(<(?:[a-z/!?].*+|\z)|&[#a-z0-9]{0,32}+\z))".replace(b"%(attributes)s", _ATTRIBUTES)
)
_OPEN_TAG = re.compile(rb"(?i)(</?[a-z][^ />]{0,20})" + _ATTRIBUTES)
_PLAIN_TAGS = pcre2.compile(rb"""(?i)(?:</?(?!style|title|script)[a-z][^<>"']*+> *+){2,}+""")


def _value(group: int, longest: int) -> bytes:
    """An attribute's value, of which the start is captured. Of two with one name, the first counts."""
    return (
        rb"""(?(%d)(*FAIL)) *+= *+(?|" *+([^"\n]{0,%d}+)[^"\n]*+"?|' *+([^'\n]{0,%d}+)[^'\n]*+'?|([^ \n]{0,%d}+)[^ \n]*+)"""
        % (group, longest, longest, longest)
    )


_KEPT = {
    b"style": limits.STYLE_BYTES,
    b"class": 400,
    b"id": 100,
    b"(?:color|text)": 40,
    b"bgcolor": 40,
    b"background": 1,
    b"size": 1,
    b"href": limits.LINK_TARGET,
    b"(?:src|action)": limits.LINK_TARGET,
    b"alt": limits.LINK_TEXT,
}
_TAG = pcre2.compile(
    rb"(?i)(/?[^ /\n>]{0,20}+)[^ /\n>]*+(?:[ /]++|%s|(hidden)(?![^ /=\n])|[^ /=\n>]++"
    rb"""|= *+(?:"[^"\n]*+"|'[^'\n]*+'|[^ \n]*+))*+[^\n]*+\n"""
    % b"|".join(name + _value(group, longest) for group, (name, longest) in enumerate(_KEPT.items(), 2))
)
# Four lines for each tag: its outline, its link, the address that it loads, and the text in place of an image.
_LINES = (
    b"\\L$1\1$3\1$4\1${5:+color\\:$5;}${6:+background\\:$6;}${7:+background-image\\:x;}${8:+font-size\\:9px;}"
    b"${12:+display\\:none}\1$2\\E\n$9\n$10\n$11\n"
)
_SHEET_OR_TITLE = re.compile(rb"(?i)\n(style|title)([^>\n]*+)>([^\n]*+)")
_NOT_A_NAME = pcre2.compile(rb"""= *+(?:"[^"\n]*+"?|'[^'\n]*+'?|[^ \n]*+)|>[^\n]*+|\n/[^\n]*+""")
_COLOUR = re.compile(rb"#[0-9a-f]{3}(?:[0-9a-f]{3})?(?![0-9a-z])")
_FONT = re.compile(rb"""fa(?:ce=|mily:)[ "']*+(?:&quot;)?([a-z]{2,20})""")
_DIGEST_BYTES = 4000

_ENTITY = re.compile(r"(&(?:#[0-9]{1,32}|#[xX][0-9a-fA-F]{1,32}|[a-zA-Z][a-zA-Z0-9]{1,31});?)")
_LINK = re.compile(f"{LINK.decode()}([^{LINK_TEXT.decode()}]*+){LINK_TEXT.decode()}")
_END = LINK_END.decode()
_ANY_TAG = re.compile(rb"<[^<>]*+>")


class Page:
    def __init__(self, tally: Tally) -> None:
        self.content = Content()
        self._tally, self._notes = tally, tally.notes
        self._layout, self._sheets = Layout(), Sheets()
        self._unfinished = b""
        self._lesser_links = Content()  # images and hidden links, which must not crowd out the others
        self._first = True

    def feed(self, window: str, last: bool) -> None:
        source = self._unfinished + (window + " " * last).encode().translate(_BLANKS, _MARKS)
        exhausted = self._tally.tags > limits.HTML_TAGS
        if exhausted:
            source = _PLAIN_TAGS.sub(b"<br>", source)
        pieces = (b"\0" + _TOKEN.sub(b"\0$1\0", source)).split(b"\0")
        self._unfinished = b""
        if pieces[-2].startswith((b"<", b"&")):
            self._unfinished = _shortened(pieces[-2])
            del pieces[-2:]
        if exhausted:
            self._notes.append("limit:tags")
            shown, hidden = b" ".join(pieces[1::2]), b""
        else:
            self._tally.tags += len(pieces) // 2
            shown, hidden = self._lay_out(pieces)
        if last and self._unfinished:
            self._notes.append("damage:html")
            hidden += b" " + _ANY_TAG.sub(b" ", self._unfinished[1:])
        content = self.content
        content.text = _continued(content.text, _unlinked(shown, content), limits.TEXT)
        if hidden and len(content.hidden) < limits.HIDDEN:
            content.hidden = _continued(content.hidden, _unlinked(hidden, self._lesser_links), limits.HIDDEN)

    def close(self) -> Content:
        content = self.content
        content.text, content.hidden = content.text.strip(), content.hidden.strip()
        content.add_links(self._lesser_links.links)
        return content

    def _lay_out(self, pieces: list[bytes]) -> tuple[bytes, bytes]:
        """Each different tag is studied once, and all of them in one pass."""
        tags = dict.fromkeys(pieces[::2])
        block = b"\n".join(tags) + b"\n"
        titles = []
        for name, attributes, inner in _SHEET_OR_TITLE.findall(block):
            if name.lower() == b"title":
                titles.append(inner)
            else:
                certain = b"print" not in attributes and b"(" not in attributes
                self._sheets.add(inner.decode(errors="replace").lower(), certain)
        lines = _TAG.sub(_LINES, block).split(b"\n")
        outlines = lines[:-1:4]
        elements = dict(zip(tags, self._elements(outlines), strict=True))
        shown, hidden = self._layout.run(pieces, elements, dict(zip(tags, lines[1::4], strict=True)))
        loaded = _decoded(b"\n".join(filter(None, lines[2::4]))).split("\n")
        self._lesser_links.add_links((target, "") for target in loaded if target)
        if self._first:
            self._first = False
            self._notes += _digest(block[:_DIGEST_BYTES].lower())
        return shown, b" ".join([hidden, *titles, *filter(None, lines[3::4])])

    def _elements(self, outlines: list[bytes]) -> Iterator[Element]:
        different = set(outlines)
        self._tally.styles += len(different)
        if self._tally.styles > limits.HTML_STYLES:
            self._notes.append("limit:styles")
            return (unsheeted_element(outline.partition(b"\1")[0] + b"\1" * 4) for outline in outlines)
        if not self._sheets.rules:
            return map(unsheeted_element, outlines)
        return map({outline: element(outline, self._sheets) for outline in different}.__getitem__, outlines)


def _shortened(unfinished: bytes) -> bytes:
    """Enough of a long tag, comment or style sheet to find its end in a later window."""
    if len(unfinished) <= limits.TAG_BYTES:
        return unfinished
    tag = _OPEN_TAG.match(unfinished)
    if not tag:
        return unfinished[: limits.TAG_BYTES] + b" " + unfinished[-16:]
    start = tag[0] if tag.end() <= limits.TAG_BYTES else tag[1] + b" x"
    rest = unfinished[tag.end() :]
    return start + rest[:1] + rest[1:].lstrip()[: limits.TAG_BYTES] + b" " + rest[1:][-16:]


def _continued(text: str, more: str, limit: int) -> str:
    return squeezed(text + more).lstrip()[:limit]


def _unlinked(marked: bytes, content: Content) -> str:
    """The text, after moving its links to the content."""
    pieces = _LINK.split(_decoded(marked))
    content.add_links(
        (target.strip(), " ".join(text.partition(_END)[0].split())[: limits.LINK_TEXT])
        for target, text in zip(pieces[1::2], pieces[2::2], strict=True)
    )
    return "".join(pieces[::2]).replace(_END, "")


def _decoded(data: bytes) -> str:
    pieces = _ENTITY.split(data.decode(errors="replace"))
    pieces[1::2] = map(_character, pieces[1::2])
    return "".join(pieces)


@lru_cache(1024)
def _character(entity: str) -> str:
    return html.unescape(entity).replace("\xa0", " ").replace("\n", " ")


def _digest(block: bytes) -> list[str]:
    """The names of tags and attributes, the colours and the fonts."""
    names = filter(bytes.isalpha, dict.fromkeys(_NOT_A_NAME.sub(b" ", block).split()))
    fonts = [b"font:" + font for font in set(_FONT.findall(block))]
    return b" ".join([*names, *dict.fromkeys(_COLOUR.findall(block)), *sorted(fonts)]).decode().split()

"""A Message as named lines of plain text, with no dates and no disguises. Every feature is a piece of one."""

import pcre2

from winnow_core.features.dates import without_dates
from winnow_core.features.folding import fold
from winnow_core.features.headers import header_fields
from winnow_core.message import Message

_blanks = pcre2.compile(rb"  +")
_TO_BLANKS = bytes.maketrans(b"\0\t\n\v\f\r", b"\n     ")


def fields(message: Message, keep_dates: bool = False) -> dict[str, bytes]:
    """Each field's text, as UTF-8 with single blanks."""
    named = header_fields(message)
    named["text"] = message.text
    named["hidden"] = message.hidden
    named["link"] = " ".join([target[:100] for target, _ in message.links])
    named["attachment"] = " ".join(map(" ".join, message.attachments))
    named["markup"] = message.markup
    if keep_dates:
        named["date"] = message.header("date")
    text, disguises = fold("\0".join([each.replace("\0", "") for each in named.values()]))
    lines = _blanks.sub(b" ", text.encode(errors="replace").translate(_TO_BLANKS))
    if not keep_dates:
        lines = _blanks.sub(b" ", without_dates(lines))
    return dict(zip(named, lines.split(b"\n"), strict=True)) | {"sign": " ".join(disguises).encode()}

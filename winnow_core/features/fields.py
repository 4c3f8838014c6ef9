"""A Message as named lines of plain text, with no dates and no disguises. Every feature is a piece of one."""

import pcre2

from winnow_core.features.dates import without_dates
from winnow_core.features.folding import fold
from winnow_core.features.headers import header_fields
from winnow_core.features.signs import link_domains, signs
from winnow_core.message import Message
from winnow_core.stamp import NO_MESSAGE_ID

# Every message ends with these fields, after one for each of its known headers.
PROSE = (
    "received",
    "subject",
    "text",
    "hidden",
    "link",
    "attachment",
)  # a token is a run of letters and digits
TERMS = ("domain", "markup", "sign", "order")  # a token is all that stands between two blanks

_blanks = pcre2.compile(rb"  +")
_tracking = pcre2.compile(r"[?#].*+|/[^/\n]{32,}+")
_TO_BLANKS = bytes.maketrans(b"\0\t\n\v\f\r", b"\n     ")


def fields(message: Message, keep_dates: bool = False) -> dict[str, bytes]:
    """Each field's text, as UTF-8 with single blanks."""
    named = header_fields(message)
    if keep_dates:
        named["date"] = message.header("date")
    domains = link_domains(message)
    found, order = signs(message, named, domains), " ".join(named)
    named["received"] = named.pop("received", "")
    named["subject"] = named.pop("subject", "")
    named["text"] = message.text
    named["hidden"] = message.hidden
    named["link"] = _links(message)
    named["attachment"] = " ".join(map(" ".join, message.attachments))
    named["domain"] = " ".join(domains)
    text, disguises = fold("\0".join([each.replace("\0", "") for each in named.values()]))
    lines = _blanks.sub(b" ", text.encode(errors="replace").translate(_TO_BLANKS))
    if not keep_dates:
        lines = _blanks.sub(b" ", without_dates(lines))
    if message.stamp:
        found += [fact for fact in message.stamp.facts if fact != NO_MESSAGE_ID]
    plain = dict(zip(named, lines.split(b"\n"), strict=True))
    for name, terms in ("markup", message.markup), ("sign", " ".join(found + disguises)), ("order", order):
        plain[name] = terms.encode(errors="replace").translate(_TO_BLANKS, b"\0")
    return plain


def _links(message: Message) -> str:
    if not message.links:
        return ""
    targets = _tracking.sub("", "\n".join([target for target, _ in message.links]))
    return " ".join(dict.fromkeys(targets.split()))

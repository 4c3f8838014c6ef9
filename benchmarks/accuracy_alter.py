"""Raw mail as a spammer or a calendar would change it. The copies go through the ordinary reader."""

import base64
import email
import html
import quopri
import re
from datetime import date

_DATE = re.compile(rb"\b(?:[A-Z][a-z]{2}, +)?(\d{1,2}) +[A-Z][a-z]{2} +\d{2,4}(?= +\d{1,2}:\d\d)")
_HEADERS = re.compile(rb".*?\n\r?\n|.*", re.S)
_END_OF_BODY = re.compile(rb"</body|</html|\Z", re.I)
_ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}


def dated(raw: bytes, month: int) -> bytes:
    """The message with the dates in its headers, Date and Received among them, moved to a month of 2026."""

    def move(found: re.Match[bytes]) -> bytes:
        return date(2026, month, (int(found[1]) - 1) % 28 + 1).strftime("%a, %d %b %Y").encode()

    return _HEADERS.sub(lambda headers: _DATE.sub(move, headers[0]), raw, count=1)


def padded(raw: bytes, words: list[str], *, hidden: bool) -> bytes:
    """The message with the words at the end of each text part. To hide them, plain text becomes HTML."""
    mail = email.message_from_bytes(raw)
    padding = "\n".join(" ".join(words[at : at + 10]) for at in range(0, len(words), 10))
    parts = [part for part in mail.walk() if not part.is_multipart()]
    texts = [part for part in parts if part.get_content_maintype() in ("text", "multipart")]
    pages = [part for part in texts if part.get_content_subtype() == "html"]
    for part in (pages or texts[:1]) if hidden else texts:
        body = part.get_payload(decode=True)
        if hidden and not pages:
            body = b"<pre>" + body.replace(b"&", b"&amp;").replace(b"<", b"&lt;") + b"</pre>"
            kind = f"text/html; charset={part.get_content_charset('us-ascii')}"
            del part["Content-Type"]
            part["Content-Type"] = kind
        if part.get_content_subtype() == "html":
            style = ' style="display:none"' if hidden else ""
            end = _END_OF_BODY.search(body).start()
            body = body[:end] + f"\n<div{style}>{html.escape(padding)}</div>\n".encode() + body[end:]
        else:
            body += f"\n\n{padding}\n".encode()
        encode = _ENCODERS.get(str(part["Content-Transfer-Encoding"]).strip().lower(), bytes)
        part.set_payload(encode(body).decode("ascii", "surrogateescape"))
    return mail.as_bytes(policy=mail.policy.clone(max_line_length=None, mangle_from_=False))

"""Which headers are evidence, and which part of each.

Only the headers named here are read. So no filter's verdict, nothing that delivery or a mail store adds, and
no signature or tracking id can become a feature, whatever its name.
"""

import re
from collections.abc import Callable

import pcre2

from winnow_core.message import Message
from winnow_core.stamp import UNSET, Stamp

_WHOLE = """
    from sender reply-to to cc errors-to organization x-mailer user-agent x-mimeole
    mime-version content-transfer-encoding content-disposition content-language x-accept-language
    precedence importance priority x-priority x-msmail-priority auto-submitted x-auto-response-suppress
    list-id list-post list-unsubscribe-post mailing-list x-mailing-list x-beenthere x-mailman-version
    x-originating-ip x-sender x-php-originating-script x-php-script disposition-notification-to
"""
# The value is an opaque id, but the name tells which program or bulk mailer sent the message.
_NAME_ONLY = """
    thread-index thread-topic feedback-id list-help list-archive list-subscribe mail-followup-to autocrypt
    x-sg-eid x-ses-outgoing x-mailgun-sid x-mandrill-user x-mc-user x-campaign x-campaignid x-csa-complaints
    x-report-abuse x-complaints-to x-antiabuse x-pm-message-id x-msfbl x-sfmc-stack x-google-smtp-source
    x-ms-has-attach x-ms-tnef-correlator x-entity-ref-id x-github-reason
"""

_verdict_tag = re.compile(
    r"[\[{(*<]{1,9} ?(?:(?:possible|probable|suspected|bulk) )?(?:spam|junk)\b"
    r"[^\[\]{}()*<>]{0,20}[\]})*>]{1,9}:? ?",
    re.IGNORECASE,
)
_hosts = re.compile(r"(?:@|//)([\w.-]+)")
_signer = re.compile(r"(?:^|;) ?d ?= ?([\w.-]+)")
_boundary = re.compile(r"""boundary\S{0,3} ?= ?(?:"([^"]*)"?|([^; ]*))""", re.IGNORECASE)
# The hops at the top that lie within the mail server, and each hop's time, queue id and recipient.
_hop_noise = pcre2.compile(
    r"\A(?:(?:(?!from )|(?=.*?(?: with (?:LMTP|local|IMAP|POP)|\[(?:127\.|(?:IPv6:)?::1\])))).++\n?)++"
    r"|;.*+| (?:id|for) \S++"
)
_PUNCTUATION = b".$-_=+%/!#[]:"
_AS_LETTERS = bytes.maketrans(_PUNCTUATION, b"dshuepcwxnlrk")
_ALL_ELSE = bytes(range(256)).translate(None, _PUNCTUATION)


def header_fields(message: Message) -> dict[str, str]:
    """The useful part of each known header, by name and in order. Hops have a line each."""
    fields: dict[str, str] = {}
    hops = []
    for line in message.headers.split("\n"):
        name, _, value = line.partition(": ")
        if name in _READERS:
            if name not in fields:
                fields[name] = _READERS[name](value)
        elif name == "received" and value:
            hops.append(value)
    if stamp := message.stamp:
        hops = _as_stamped(hops, stamp)
        for fact in UNSET.keys() & stamp.facts:
            fields.pop(UNSET[fact], None)
    if hops and (route := _hop_noise.sub("", "\n".join(hops))):
        fields["received"] = route
    return fields


def _as_stamped(hops: list[str], stamp: Stamp) -> list[str]:
    """The hops that the milter saw, under one for its client: mail servers hide their own from a milter."""
    client = [f"from {stamp.helo} ({stamp.host or 'unknown'} [{stamp.address}])"] if stamp.address else []
    return client + hops[max(len(hops) - stamp.hops, 0) :]


def _shape(value: str) -> str:
    """One word for the punctuation of an id. Its letters and digits often spell the time."""
    return "id0" + value.encode().translate(_AS_LETTERS, _ALL_ELSE).decode()


def _message_id(value: str) -> str:
    own, at, host = value.partition("@")
    return f"{_shape(own)}{at}{host}"


def _content_type(value: str) -> str:
    return _boundary.sub(lambda found: _shape(found[1] or found[2] or ""), value)


def _host_names(value: str) -> str:
    return " ".join(_hosts.findall(value)[:3])


_READERS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(_WHOLE.split(), str),
    **dict.fromkeys(_NAME_ONLY.split(), lambda _: "present"),
    **dict.fromkeys(["in-reply-to", "references", "list-unsubscribe"], _host_names),
    "subject": lambda value: _verdict_tag.sub("", value),
    "message-id": _message_id,
    "content-type": _content_type,
    "dkim-signature": lambda value: " ".join(_signer.findall(value)),
}

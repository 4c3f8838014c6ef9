"""Which headers are evidence, and which part of each.

Only the headers named here are read. So no filter's verdict, nothing that delivery or a mail store adds, and
no signature or tracking id can become a feature, whatever its name.
"""

import re
from collections.abc import Callable

import pcre2

from winnow_core.message import Message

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
    r"[\[{(*<]{1,9} ?(?:(?:possible|probable|suspected|bulk) )?(?:spam|junk)\b[^\[\]{}()*<>]{0,20}[\]})*>]{1,9}:? ?", re.I
)
_runs = re.compile(r"[^\W_]+")
_hosts = re.compile(r"(?:@|//)([\w.-]+)")
_signer = re.compile(r"(?:^|;) ?d ?= ?([\w.-]+)")
_boundary = re.compile(r"""boundary\S{0,3} ?= ?(?:"([^"]*)"?|([^; ]*))""", re.I)
_own_hop = re.compile(r" with (?:LMTP|local|IMAP|POP)|^(?!from )|\[(?:127\.|(?:IPv6:)?::1\])")
_hop_noise = pcre2.compile(r";.*| (?:id|for) \S++")
_SHAPE_WORDS = str.maketrans("abcdefghijklmnop"[:0] + ".$-_=+%/!#[]:", "dshuepcwxnlrk")


def header_fields(message: Message) -> dict[str, str]:
    """The useful part of each known header, by name."""
    fields: dict[str, str] = {}
    hops = []
    for line in message.headers.split("\n"):
        name, _, value = line.partition(": ")
        if name == "received":
            hops.append(value)
        elif name in _READERS and name not in fields:
            fields[name] = _READERS[name](value)
    if message.stamp and "unset:message-id" in message.stamp.facts:
        fields.pop("message-id", None)  # Sendmail adds one after the milter has run
    if hops := _before_delivery(hops, message):
        fields["received"] = _hop_noise.sub("", "\n".join(hops[:8])).replace("\n", " ")
    return fields


def _before_delivery(hops: list[str], message: Message) -> list[str]:
    """The Received headers that the milter saw, or, with no stamp to count them, that it would have seen."""
    if message.stamp:
        return hops[max(len(hops) - message.stamp.hops, 0) :]
    while hops and _own_hop.search(hops[0]):
        del hops[0]
    return hops


def _shape(value: str) -> str:
    """One word for the punctuation of an id. Its letters and digits often spell the time."""
    return "shape" + _runs.sub("0", value.strip("<> ")).translate(_SHAPE_WORDS)


def _message_id(value: str) -> str:
    own, _, host = value.partition("@")
    return f"{_shape(own)} {host}"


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

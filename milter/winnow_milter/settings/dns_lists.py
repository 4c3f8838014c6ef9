"""An entry of `dns.lists`, and the ready entries for the common lists."""

import re
from typing import Literal

import msgspec
from msgspec.structs import asdict, replace

from winnow_milter.settings.section import Section

Subject = Literal["ipv4", "ipv6", "domains"]

_WORD = re.compile(r"[A-Za-z0-9-]{1,30}")
_ZONE = re.compile(r"[A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*\.?")
_CODE = re.compile(r"127(?:\.(?:\*|25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}")


def is_refusal(code: str) -> bool:
    """Whether this is one of the answers by which lists turn a resolver away."""
    return code == "127.0.0.1" or code.startswith("127.255.255.")


class ListSettings(Section, frozen=True):
    """What is left out comes from the ready entry of this name, or else from RFC 5782."""

    name: str
    zone: str = ""
    kind: Literal["block", "allow"] | None = None
    holds: tuple[Subject, ...] = ()
    codes: dict[str, str] = msgspec.field(default_factory=dict)  # an answer, and a word for its meaning
    bits: dict[int, str] = msgspec.field(default_factory=dict)  # the same for the bits of x in 127.0.0.x
    weak: tuple[str, ...] | None = None  # the meanings that have no weight until lessons give them some
    test_point: str = ""

    def __post_init__(self) -> None:
        for word in (self.name, *self.codes.values(), *self.bits.values()):
            if not _WORD.fullmatch(word):
                raise ValueError(f"{word!r} must be one word of up to 30 ASCII letters, digits and hyphens")
        if self.zone and not _ZONE.fullmatch(self.zone):
            raise ValueError("zone must be a domain name, such as bl.example.org")
        if self.test_point and not _ZONE.fullmatch(self.test_point):
            raise ValueError("test_point must be a domain name, an IPv4 address or none")
        if "domains" in self.holds and len(set(self.holds)) > 1:
            raise ValueError("holds is either domains or addresses; make an entry for each")
        for code in self.codes:
            if not _CODE.fullmatch(code):
                raise ValueError(f"codes takes answers such as 127.0.0.2 or 127.0.*.3, not {code!r}")
            if is_refusal(code):
                raise ValueError(f"codes cannot take {code}, which is how lists refuse a query")
        if set(self.bits) - {2, 4, 8, 16, 32, 64, 128}:
            raise ValueError("bits takes only 2, 4, 8, 16, 32, 64 and 128")


def completed(entry: str | ListSettings) -> ListSettings:
    if isinstance(entry, str):
        word = entry.lower().removesuffix(".")
        if ready := next((each for each in READY.values() if word in (each.name, each.zone)), None):
            return completed(ready)
        raise ValueError(
            f"lists has no ready entry {entry!r}. Choose from {', '.join(READY)}, "
            "or write an entry with a name and a zone."
        )
    given = {name: value for name, value in asdict(entry).items() if value or (name, value) == ("weak", ())}
    whole = replace(READY.get(entry.name.lower(), entry), **given)
    if not whole.zone:
        raise ValueError(f"lists: {entry.name} needs a zone, as it is none of {', '.join(READY)}")
    codes = whole.codes if whole.codes or whole.bits else {"127.0.0.2": "yes"}
    if unknown := set(entry.weak or ()) - {*codes.values(), *whole.bits.values()}:
        raise ValueError(f"lists: {min(unknown)!r} is called weak, but no code of {entry.name} means that")
    return replace(whole, kind=whole.kind or "block", holds=whole.holds or ("ipv4",), codes=codes)


def _coded(prefix: str, **endings: tuple[int, ...]) -> dict[str, str]:
    return {f"{prefix}.{ending}": meaning for meaning, each in endings.items() for ending in each}


READY = {
    each.name: each
    for each in (
        ListSettings(
            "zen",
            "zen.spamhaus.org",
            holds=("ipv4", "ipv6"),
            codes=_coded("127.0.0", sbl=(2,), css=(3,), xbl=(4, 5, 6, 7), drop=(9,), pbl=(10, 11), bcl=(30,)),
        ),
        ListSettings("spamcop", "bl.spamcop.net"),
        ListSettings("barracuda", "b.barracudacentral.org"),
        ListSettings(
            "dnswl",
            "list.dnswl.org",
            kind="allow",
            holds=("ipv4", "ipv6"),
            codes=_coded("127.0.*", none=(0,), low=(1,), medium=(2,), high=(3,)),
            weak=("none", "low"),
        ),
        ListSettings(
            "dbl",
            "dbl.spamhaus.org",
            holds=("domains",),
            codes=_coded(
                "127.0.1", spam=(2,), phish=(4,), malware=(5,), botnet=(6,), abused=(102, 103, 104, 105, 106)
            ),
            weak=("abused",),
        ),
        ListSettings(
            "surbl",
            "multi.surbl.org",
            holds=("domains",),
            bits={4: "disposable", 8: "phish", 16: "malware", 32: "tracker", 64: "abuse", 128: "cracked"},
            weak=("disposable", "tracker"),
            test_point="test.surbl.org",
        ),
        ListSettings(
            "uribl",
            "multi.uribl.com",
            holds=("domains",),
            bits={2: "black", 4: "grey", 8: "red"},
            weak=("grey", "red"),
            test_point="test.uribl.com",
        ),
    )
}

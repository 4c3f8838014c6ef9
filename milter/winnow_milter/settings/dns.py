"""The `dns` section of the settings. With its defaults, only an allow-list match causes a look-up."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Annotated

import msgspec

from winnow_milter.settings.dns_lists import ListSettings, completed
from winnow_milter.settings.section import Section

MOST_LISTS = 20

_DECORATION = re.compile(r"[][]|ipv6:|::ffff:(?=[0-9.]+]?$)", re.I)  # as logs and main.cf write an address
_WITH_PORT = re.compile(r"(?:\[(.*)\]|([^:]*))(?::([0-9]{1,5}))?")


class DnsSettings(Section, frozen=True):
    authenticate: bool = False  # SPF, DKIM, DMARC and reverse DNS for all mail
    authserv_id: str | None = None  # whose Authentication-Results are believed
    relays: str | tuple[str, ...] = ()  # addresses and networks of the site's own relays and backup MXs
    resolver: str | tuple[str, ...] = ()  # ADDRESS or ADDRESS:PORT; by default those of /etc/resolv.conf
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=60)] = 2.0  # the longest that a message waits
    lists: str | tuple[str | ListSettings, ...] = ()  # names of ready entries, or whole entries

    def __post_init__(self) -> None:
        if self.authserv_id is not None and not re.fullmatch(r'[^\s;()"]+', self.authserv_id):
            raise ValueError("authserv_id is the first word of the header, such as mx.example.org")
        self.relay_networks()
        self.servers()
        names = [each.name for each in self.chosen_lists()]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"lists has {min(twice)} twice")
        if len(names) > MOST_LISTS:
            raise ValueError(f"lists has more than {MOST_LISTS} entries")

    @property
    def checks_all_mail(self) -> bool:
        return bool(self.authenticate or self.lists or self.authserv_id)

    def relay_networks(self) -> list[IPv4Network | IPv6Network]:
        return [_network(text) for text in _words(self.relays)]

    def servers(self) -> list[tuple[str, int]]:
        """The address and port of each resolver. With none, the system's are used."""
        return [_server(text) for text in _words(self.resolver)]

    def chosen_lists(self) -> list[ListSettings]:
        """Each with all that it takes from the ready entry of its name."""
        entries = _words(self.lists) if isinstance(self.lists, str) else self.lists
        return [completed(each) for each in entries]


def _words(setting: str | tuple[str, ...]) -> list[str]:
    """A YAML list, or one line with blanks or commas as in Postfix's main.cf."""
    return (setting if isinstance(setting, str) else " ".join(setting)).replace(",", " ").split()


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(_DECORATION.sub("", text), strict=False)
    except ValueError:
        raise ValueError(f"relays takes addresses and networks, such as 192.0.2.0/24, not {text!r}") from None


def _server(text: str) -> tuple[str, int]:
    found = _WITH_PORT.fullmatch(text)
    host, port = (found[1] or found[2] or "", int(found[3] or 53)) if found else (text, 53)
    try:
        address = ip_address(host)
    except ValueError:
        address = None
    if address is None or not 0 < port < 65536:
        raise ValueError(f"resolver takes an address, such as 127.0.0.1:53 or '[::1]:53', not {text!r}")
    return str(address), port

"""The path of a message and of a lesson, link by link. A fault in one link hides none in the others."""

import time
from collections.abc import Callable, Iterator

from winnow_core.errors import WinnowError
from winnow_milter import health
from winnow_milter.admin import learning, milter_path, permissions, servers
from winnow_milter.admin.findings import Finding, fault, fine, warning
from winnow_milter.admin.host import Host
from winnow_milter.daemon.listener import default_address
from winnow_milter.daemon.recipients import Recipients
from winnow_milter.dnscheck.diagnosis import diagnose
from winnow_milter.settings.milter import parse_address
from winnow_milter.site import Site
from winnow_milter.watcher.probe import probe

_SILENT_SECONDS = 120


def examine(host: Host, site: Site) -> Iterator[tuple[str, Finding]]:
    """Each finding, after the name of its link."""
    try:
        Recipients(site.settings.milter)
    except WinnowError as error:
        yield "settings", fault(str(error), "Put that right; the other checks depend on the settings.")
        return
    yield "settings", fine(f"{site.config} is valid" if site.config else "no file, so the defaults apply")
    links: dict[str, Callable[[Host, Site], Iterator[Finding]]] = {
        "mail server": _mail_server,
        "milter": _milter,
        "filing": _filing,
        "imap": _imap,
        "watcher": _watcher,
        "dns": _dns,
        "permissions": permissions.examine,
        "model": lambda _, site: learning.examine(site),
    }
    for name, link in links.items():
        try:
            for finding in link(host, site):
                yield name, finding
        except WinnowError as error:
            yield name, fault(str(error), "Put that right, then run `sudo winnow doctor` again.")


def _server(host: Host) -> servers.MailServer | None:
    return next(iter(servers.mail_servers(host)), None)


def _mail_server(host: Host, site: Site) -> Iterator[Finding]:
    if server := _server(host):
        yield from server.examine(servers.milter_address(site.settings, server))
    else:
        cure = (
            "Install one and run `sudo winnow setup`. If it is on another machine, check its milters there."
        )
        yield warning("there is neither Postfix nor Sendmail here", cure)


def _milter(host: Host, site: Site) -> Iterator[Finding]:
    server, chosen = _server(host), site.settings.milter.socket
    if server:
        address = servers.milter_address(site.settings, server)
    else:
        address = parse_address(chosen) if chosen else default_address(site.state)
    return milter_path.examine(host, site.settings, server, address)


def _filing(host: Host, site: Site) -> Iterator[Finding]:
    imap = servers.imap_server(host)
    if site.settings.milter.shadow:
        yield fine("in shadow mode, nothing is filed")
    elif obstacles := list(servers.examine_filing(_server(host), imap)):
        yield from obstacles
    elif imap and imap.has_rule:
        yield fine("Dovecot has a Sieve rule for flagged mail")
    else:
        yield warning("Dovecot has no Sieve rule for all users that files spam", "Run `sudo winnow setup`.")


def _imap(host: Host, site: Site) -> Iterator[Finding]:
    if not site.settings.imap.accounts:
        cure = "Run `sudo winnow setup --watch`, or set imap.accounts."
        yield warning("no mailbox is watched, so users cannot teach the filter", cure)
    for found in probe(site.settings.imap):
        yield _told(found.name, found.ok, found.text, "Check the IMAP server's log, and imap.accounts.")


def _watcher(host: Host, site: Site) -> Iterator[Finding]:
    if not site.settings.imap.accounts:
        return
    with site.filter(daemon=True) as spam_filter:
        state = health.read(spam_filter.journal)
    see_log = "`sudo journalctl -u winnow-watch` has its log."
    if not state or time.time() - state.at > _SILENT_SECONDS:
        yield fault("the watcher is not running", f"Run `sudo systemctl restart winnow-watch`. {see_log}")
    elif state.troubles:
        name, trouble = next(iter(state.troubles.items()))
        yield _told(
            f"trouble with {state.troubled:,} of the mailboxes, such as {name}", False, trouble, see_log
        )
    else:
        yield fine(f"it is running; mailboxes: {state.mailboxes:,}")


def _dns(host: Host, site: Site) -> Iterator[Finding]:
    settings = site.settings.dns
    if not (settings.authenticate or settings.authserv_id):
        yield warning("SPF, DKIM and DMARC are not checked", "Set dns.authenticate to true.")
    for found in diagnose(settings) if settings.authenticate or settings.lists else ():
        text = f"{found.subject}: {found.finding}"
        yield fault(text, found.cure) if found.cure else fine(text)


def _told(name: str, ok: bool, text: str, fix: str) -> Finding:
    """Our errors give the cause in their first sentence and the cure, if they know it, in the rest."""
    cause, _, cure = text.partition(". ")
    return fine(f"{name}: {text}") if ok else fault(f"{name}: {cause}", cure or fix)

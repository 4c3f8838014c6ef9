import itertools
from contextlib import ExitStack

import pytest

from tests.servers.dovecot import Dovecot
from tests.servers.dovecot_proxy import Proxy
from tests.watcher.person import Person
from winnow_core import Filter

NAMES = [f"user{number}" for number in range(200)]

# Everyone has a rule of their own, beside the site's.
OWN_RULE = 'require "fileinto";\nif header :contains "Subject" "Filtered" { fileinto "Junk"; }\n'

_unused = itertools.cycle(NAMES)


@pytest.fixture(scope="session")
def shared_dovecot():
    with Dovecot(NAMES) as server:
        yield server


@pytest.fixture
def spam_filter(winnow):
    with Filter(winnow.state) as opened:
        yield opened


@pytest.fixture
def newcomer(shared_dovecot, spam_filter):
    """Makes people whom no watcher has seen. Keywords ask for a Dovecot of their own."""
    with ExitStack() as stack:

        def make(**options):
            server = stack.enter_context(Dovecot(**options)) if options else shared_dovecot
            name = "alice" if options else next(_unused)
            person = Person(server, stack.enter_context(server.login(name)), name, spam_filter)
            person.client.select_folder("INBOX")
            (server.folder / "home" / name / ".dovecot.sieve").write_text(OWN_RULE)
            return person

        yield make


@pytest.fixture
def alice(newcomer):
    """Someone whose mailbox has had its first look."""
    person = newcomer()
    person.look()
    return person


@pytest.fixture
def proxied():
    """Puts a Proxy between a person's mailbox and its watcher."""
    with ExitStack() as stack:

        def make(person):
            proxy = stack.enter_context(Proxy(person.dovecot))
            person.account = proxy.account(person.name)
            return proxy

        yield make

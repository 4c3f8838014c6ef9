import itertools
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.servers.dovecot import Dovecot
from tests.servers.dovecot_proxy import Proxy
from tests.servers.winnow import Winnow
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
def winnow(shared_dovecot):
    """Its state lies beside the mail, in memory if there is room: a model for each test is slow on a disk."""
    with TemporaryDirectory(dir=(shared_dovecot.folder / "home").resolve()) as folder:
        yield Winnow(Path(folder))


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

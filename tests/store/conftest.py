"""Filters on SQLite and on PostgreSQL, and the commands run in this process."""

import json
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from tests.servers.postgresql import PostgreSQL
from tests.store.oracle import MAIL
from winnow_core import Filter
from winnow_milter.cli import winnow as command


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def open_filter(tmp_path):
    """`open_filter(name)` gives a Filter on a state folder of that name."""
    with ExitStack() as stack:
        yield lambda name="state", **options: stack.enter_context(Filter(tmp_path / name, **options))


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request):
    return request.getfixturevalue("postgresql").database() if request.param == "postgresql" else None


@pytest.fixture
def either(open_filter, address):
    """A trained Filter on each of the two databases."""
    spam_filter = open_filter(journal=address)
    spam_filter.train(MAIL)
    return spam_filter


@pytest.fixture
def local(open_filter):
    """A trained Filter on SQLite."""
    spam_filter = open_filter()
    spam_filter.train(MAIL)
    return spam_filter


@pytest.fixture
def cli(winnow):
    """`cli("lessons")` gives the command's output, or with --json its objects."""

    def run(*arguments, status=0, **options):
        words = ["--config", winnow.config, "--state", winnow.state, *arguments]
        result = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return (
            [json.loads(line) for line in result.stdout.splitlines()] if "--json" in words else result.output
        )

    return run

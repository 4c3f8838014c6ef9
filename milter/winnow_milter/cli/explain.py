"""`winnow explain` and `winnow tokens`: what the filter read, and what it made of it."""

from pathlib import Path

import click

from winnow_core import features
from winnow_core.reading import mailboxes
from winnow_core.reading.mime import parse
from winnow_milter.site import Site


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
def tokens(path: Path) -> None:
    """List a message's tokens."""
    for mail in mailboxes.read(path):
        for view, text in features.tokens(parse(mail.raw)):
            click.echo(f"{view}\t{text}")


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.pass_obj
def explain(site: Site, path: Path) -> None:
    """Show why a message gets its verdict."""
    with site.filter() as spam_filter:
        for mail in mailboxes.read(path):
            for part in spam_filter.explain(parse(mail.raw)):
                click.echo(f"{part.points:+.2f} {part.view} {part.text}")

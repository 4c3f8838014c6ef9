"""Writes a page: one file that only its owner can read, that loads nothing and runs nothing."""

import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from winnow_core.errors import InputError
from winnow_core.verdict import Thresholds


def write_page(path: Path, template: str, **facts: object) -> None:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "moment": moment}
    write_private(path, [templates.get_template(template).render(now=time.time(), **facts)])


def write_private(path: Path, pieces: Iterable[str]) -> None:
    """A new file takes the place of an old one, which others may own. A link, such as /dev/stdout, stays."""
    try:
        if path.is_file() and not path.is_symlink():
            path.unlink()
        with open(path, "w", encoding="utf-8", errors="replace", opener=partial(os.open, mode=0o600)) as file:
            if path.is_file():
                os.fchmod(file.fileno(), 0o600)
            file.writelines(pieces)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def rules(thresholds: Thresholds) -> dict[float, str]:
    """The thresholds' names, by score."""
    named = {thresholds.unsure: "unsure", thresholds.spam: "spam", thresholds.reject: "reject"}
    return {score: name for score, name in named.items() if score is not None}


def other_thresholds(thresholds: Thresholds) -> list[float]:
    """The spam score, and the round scores about it that are worth comparing."""
    near = round(thresholds.spam)
    return sorted({thresholds.spam, *(near + change for change in (-3, -2, -1, 1, 2, 3, 5, 10))})

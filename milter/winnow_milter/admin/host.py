"""The machine that is being set up or examined: this one, or a tree that stands for one.

Paths are written as that machine sees them, and only `Host` turns one into a path that can be opened.
"""

import grp
import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from winnow_core.errors import InputError, UnavailableError
from winnow_milter.site import SYSTEM_CONFIG, SYSTEM_STATE, Site

USER = "winnow"


def shipped(name: str) -> str:
    """A file of config/ or systemd/, which are inside the package."""
    return files("winnow_milter").joinpath("data", name).read_text(encoding="utf-8")


class Host:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or Path("/")).resolve()
        self.live = self.root == Path("/")

    def path(self, path: Path) -> Path:
        """With links followed, none of which may lead out of the tree."""
        real = Path(os.path.realpath(self.root / path.relative_to("/")))
        if not real.is_relative_to(self.root):
            raise InputError(f"{path} is a link that leads out of {self.root}")
        return real

    def exists(self, path: Path) -> bool:
        with explained(path):
            return self.path(path).exists()

    def read(self, path: Path) -> str | None:
        """None if there is no such file. Bytes that are not UTF-8 survive being written back."""
        with explained(path):
            try:
                return self.path(path).read_bytes().decode(errors="surrogateescape")
            except FileNotFoundError:
                return None

    def glob(self, pattern: Path | str) -> list[Path]:
        found = self.root.glob(str(pattern).lstrip("/"))
        return sorted("/" / path.relative_to(self.root) for path in found)

    def user(self, name: str) -> tuple[int, int] | None:
        """The user's id and group id."""
        if self.live:
            try:
                return pwd.getpwnam(name)[2:4]
            except KeyError:
                return None
        return next(((int(row[2]), int(row[3])) for row in self._table("passwd") if row[0] == name), None)

    def group_name(self, number: int) -> str:
        if self.live:
            return grp.getgrgid(number).gr_name
        return next((row[0] for row in self._table("group") if row[2] == str(number)), str(number))

    def site(self) -> Site:
        """The one that the services use."""
        config = self.path(SYSTEM_CONFIG)
        return Site(config, self.path(Site(config).settings.state or SYSTEM_STATE))

    @property
    def runs_systemd(self) -> bool:
        return self.live and Path("/run/systemd/system").is_dir()  # sd_booted(3)

    def _table(self, name: str) -> list[list[str]]:
        rows = (line.split(":") for line in (self.read(Path("/etc", name)) or "").splitlines())
        return [row for row in rows if len(row) > 3 and row[2].isdigit()]


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns trouble with this file into one line."""
    try:
        yield
    except OSError as error:
        cure = "; run this with sudo" if isinstance(error, PermissionError) and os.geteuid() else ""
        raise UnavailableError(f"cannot use {path}: {error.strerror}{cure}") from error

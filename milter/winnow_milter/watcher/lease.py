"""Lets one watcher of several act. It only saves work: receipts keep lessons single even if two overlap."""

import socket
from contextlib import ExitStack, suppress

from winnow_core import Filter
from winnow_core.errors import UnavailableError
from winnow_core.store import files

_NAME = "watcher"


class Lease:
    """Held in the name of a state folder, which is locked first. So a restarted watcher need not wait."""

    def __init__(self, spam_filter: Filter, seconds: int) -> None:
        self._filter, self.seconds = spam_filter, seconds
        self._holder = f"{socket.gethostname()}:{spam_filter.state}"
        self._lock = ExitStack()
        self.has_folder = False  # whether no other watcher uses this state folder

    def hold(self) -> bool:
        """Takes or renews it, if it is to be had."""
        if not self.has_folder:
            with suppress(files.BusyError):
                self._lock.enter_context(files.locked(self._filter.state / f"{_NAME}.lock", patience=0))
                self.has_folder = True
        return self.has_folder and self._filter.journal.lease(_NAME, self._holder, self.seconds)

    def release(self) -> None:
        with self._lock, suppress(UnavailableError):
            if self.has_folder:
                self._filter.journal.lease(_NAME, self._holder, 0)

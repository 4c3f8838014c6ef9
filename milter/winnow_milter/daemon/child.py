"""A process under the supervisor, and the little memory through which the two speak."""

import logging
import mmap
import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from winnow_core.errors import WinnowError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_ALIVE, _SCORED, _LEAVE_BY, _STOPPING, _WITHDRAWN = range(5)

_logger = logging.getLogger(__name__)


class Child:
    """Forks, and runs `job` with this object. Times are on the monotonic clock, and zero means not yet."""

    def __init__(self, name: str, job: Callable[["Child"], None]) -> None:
        self.name = name
        self.born = time.monotonic()
        self._shared = memoryview(mmap.mmap(-1, 5 * 8)).cast("d")
        self._parent = os.getpid()
        self._bell = os.eventfd(0)
        self.pid = os.fork()
        if not self.pid:
            self._run(job)

    @property
    def alive_at(self) -> float:
        return self._shared[_ALIVE]

    @property
    def scored_at(self) -> float:
        return self._shared[_SCORED]

    @property
    def leave_by(self) -> float:
        return self._shared[_LEAVE_BY]

    @property
    def stopping(self) -> bool:
        """Whether the whole daemon is stopping, so that no successor is serving meanwhile."""
        return bool(self._shared[_STOPPING])

    @property
    def withdrawn(self) -> bool:
        """Whether a worker has stopped taking new connections."""
        return bool(self._shared[_WITHDRAWN])

    def withdraw(self) -> None:
        self._shared[_WITHDRAWN] = True

    def report(self, scored: bool) -> None:
        if scored:
            self._shared[_SCORED] = time.monotonic()
        self._shared[_ALIVE] = time.monotonic()

    def dismiss(self, seconds: float, stopping: bool = False) -> None:
        self._shared[_STOPPING] = stopping or self.stopping
        self._shared[_LEAVE_BY] = min(self.leave_by or float("inf"), time.monotonic() + seconds)
        os.eventfd_write(self._bell, 1)

    def pause(self, seconds: float) -> None:
        """Sleeps, but no longer than until the next dismissal."""
        waiting = select.poll()
        waiting.register(self._bell, select.POLLIN)
        if waiting.poll(seconds * 1000):
            os.eventfd_read(self._bell)

    def is_orphan(self) -> bool:
        return os.getppid() != self._parent

    def exit_status(self) -> int | None:
        """Negative after a signal, and None while the process runs. A status is given only once."""
        pid, status = os.waitpid(self.pid, os.WNOHANG)
        if not pid:
            return None
        os.close(self._bell)
        return os.waitstatus_to_exitcode(status)

    def _run(self, job: Callable[["Child"], None]) -> NoReturn:
        status = 1
        try:
            # A terminal signals the whole group, but only the supervisor may act on it. The handlers are
            # real ones, since libmilter would otherwise take these signals and cut its connections.
            for number in (*STOP_SIGNALS, signal.SIGHUP):
                signal.signal(number, lambda *_: None)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            with suppress(OSError):  # the name is only for ps and top
                Path("/proc/self/comm").write_text(f"winnow {self.name}")
            job(self)
            status = 0
        except (WinnowError, OSError) as error:
            _logger.error("%s: %s", self.name, error)
        except Exception:
            _logger.exception("%s: internal fault", self.name)
        finally:
            os._exit(status)

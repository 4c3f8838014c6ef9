"""Keeps Python's note of which thread state runs on a thread true on libmilter's threads.

pymilter makes a thread state for each connection, and libmilter runs a connection on any thread. Python
expects a state to stay on its thread, so its note comes to name another connection's, or one that was freed.
An extension that asks for the interpreter's lock, as numpy does, then hangs (3.11) or aborts (3.13).
So the note is set while extensions may run, and is empty at all other times.
"""

import ctypes
import sys

from winnow_core.errors import UnavailableError

_MOST_KEYS = 1024  # PTHREAD_KEYS_MAX


class ThreadState:
    """Within `with`, a callback may use extensions. Make it on an ordinary thread."""

    def __init__(self) -> None:
        process = ctypes.PyDLL(None)
        self._current, self._note = process.PyThreadState_Get, process.pthread_setspecific
        self._current.restype = process.pthread_getspecific.restype = ctypes.c_void_p
        self._note.argtypes = ctypes.c_uint, ctypes.c_void_p
        keys = [key for key in range(_MOST_KEYS) if process.pthread_getspecific(key) == self._current()]
        if not keys:
            raise UnavailableError(f"the milter cannot run on Python {sys.version.split()[0]}; use 3.13")
        self._key = keys[0]

    def __enter__(self) -> None:
        self._note(self._key, self._current())

    def __exit__(self, *error: object) -> None:
        self.clear()

    def clear(self) -> None:
        """Also for a connection's first callback, before which Python sets the note itself."""
        self._note(self._key, None)

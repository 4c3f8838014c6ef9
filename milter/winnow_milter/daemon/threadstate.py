"""Tells Python 3.11 which thread state is running on one of libmilter's threads. Later versions notice.

pymilter makes a thread state for each connection, and libmilter runs a connection on any thread. Python 3.11
remembers only a thread's first state, which may since have been freed. An extension that then asks for the
interpreter's lock, as numpy does to raise a warning, waits for ever for the lock that it already holds.
"""

import ctypes
import sys
from collections.abc import Callable

_MOST_KEYS = 1024  # PTHREAD_KEYS_MAX


def binder() -> Callable[[], object]:
    """The function that a callback calls before it uses an extension."""
    if sys.version_info >= (3, 12):
        return lambda: None
    process = ctypes.PyDLL(None)
    current, recall, remember = (
        process.PyThreadState_Get,
        process.pthread_getspecific,
        process.pthread_setspecific,
    )
    current.restype = recall.restype = ctypes.c_void_p
    remember.argtypes = ctypes.c_uint, ctypes.c_void_p
    key = next(key for key in range(_MOST_KEYS) if recall(key) == current())
    return lambda: remember(key, current())

"""The errors that are not bugs. Each reads as one line that names the cause and, if known, the cure."""


class WinnowError(Exception):
    """Something that the user can put right."""


class InputError(WinnowError):
    """A file, setting or argument is wrong."""


class UnavailableError(WinnowError):
    """The disk, a database or a server is not usable now; the same call may work later."""

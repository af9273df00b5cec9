"""The errors that users read. They start here, since the backends import nothing from above."""


class DaltError(Exception):
    """A fault of the input or the surroundings. The CLI prints it without a traceback."""


class BackendError(DaltError):
    """A model that cannot be found, loaded or asked."""

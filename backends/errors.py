"""The error that backends raise for users to read."""


class BackendError(Exception):
    """A model that cannot be found, loaded or asked. The message says what to do."""

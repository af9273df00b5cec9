"""The errors that users read. `DaltError` is here because the backends cannot import dalt_eval."""


class DaltError(Exception):
    """A fault in the user's input or set-up. The commands print it without a traceback."""


class BackendError(DaltError):
    """A model that cannot be found, loaded or run."""


class Unspellable(BackendError):
    """A test that a model cannot take, because it lacks the language or cannot write a word."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(f"{reason}. {advice}")
        self.reason = reason

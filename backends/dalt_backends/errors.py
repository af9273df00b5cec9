"""The errors that users read. They start here, since the backends import nothing from above."""


class DaltError(Exception):
    """A fault of the input or the surroundings. The CLI prints it without a traceback."""


class BackendError(DaltError):
    """A model that cannot be found, loaded or asked."""


class Unspellable(BackendError):
    """A test that a model cannot take, because of its language or its words."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(f"{reason}. {advice}")
        self.reason = reason

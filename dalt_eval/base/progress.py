"""The interface through which a long job reports its progress."""

from collections.abc import Callable

type Advance = Callable[[int], None]


class Progress:
    """A reporter that shows nothing. The commands' subclass draws bars and prints notes."""

    def __call__(self, description: str, total: int) -> Advance:
        """Start a task of `total` steps, and return the function that counts steps as done."""
        return lambda steps: None

    def note(self, text: str) -> None:
        """Show a line that the user should see before the job ends."""


no_progress = Progress()

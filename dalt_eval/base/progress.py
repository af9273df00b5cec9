"""How long jobs report progress without knowing who listens."""

from collections.abc import Callable

type Advance = Callable[[int], None]


class Progress:
    """Tells nobody. The commands' subclass draws bars and prints the notes."""

    def __call__(self, description: str, total: int) -> Advance:
        """Start a task."""
        return lambda steps: None

    def note(self, text: str) -> None:
        """A line that is of use before the job ends."""


no_progress = Progress()

"""How long jobs report progress without knowing who listens."""

from collections.abc import Callable

type Advance = Callable[[int], None]
type Progress = Callable[[str, int], Advance]  # starts a task from its description and total


def no_progress(description: str, total: int) -> Advance:
    return lambda steps: None

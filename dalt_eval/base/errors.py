"""The error that users see: what was found, where, and what to do."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from dalt_backends.errors import DaltError as DaltError

MAX_LISTED = 20


class ShareDone(Exception):
    """Not a failure: this rank has done its share of a run, and another rank reports the result."""


def listing(headline: str, items: Sequence[str], advice: str = "") -> str:
    """Lay out many findings of one kind as one paragraph."""
    lines = [f"{headline}:", *(f"  - {item}" for item in items[:MAX_LISTED])]
    if len(items) > MAX_LISTED:
        lines.append(f"  ... and {len(items) - MAX_LISTED:,} more")
    return "\n".join([*lines, advice]).rstrip()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def attributed(texts: Mapping[str, Iterable[str]]) -> list[str]:
    """List several systems' notes once each. A note that not all of them have gets their names."""
    owners: dict[str, list[str]] = {}
    for name, own in texts.items():
        for text in dict.fromkeys(own):
            owners.setdefault(text, []).append(name)
    return [
        text if len(names) == len(texts) else f"{', '.join(names)}: {text}"
        for text, names in owners.items()
    ]


class Problems:
    """Gathers the errors of several checks, so that one run reports them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except DaltError as error:
            self.messages.append(str(error))

    def add(self, headline: str, items: Sequence[str], advice: str = "") -> None:
        if items:
            self.messages.append(listing(f"{headline} ({len(items):,})", items, advice))

    def raise_any(self) -> None:
        if self.messages:
            raise DaltError("\n\n".join(self.messages))

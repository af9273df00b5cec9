"""The error that users see: what was found, where, and what to do."""

from collections.abc import Sequence

MAX_LISTED = 20


class DaltError(Exception):
    """A fault of the input or the surroundings. The CLI prints it without a traceback."""


def listing(headline: str, items: Sequence[str], advice: str = "") -> str:
    """Lay out many findings of one kind as one paragraph."""
    lines = [f"{headline}:", *(f"  - {item}" for item in items[:MAX_LISTED])]
    if len(items) > MAX_LISTED:
        lines.append(f"  ... and {len(items) - MAX_LISTED:,} more")
    return "\n".join([*lines, advice]).rstrip()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

"""The data that the wheel carries."""

from pathlib import Path

RESOURCES = Path(__file__).parent

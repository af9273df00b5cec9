"""The data that the wheel carries."""

from pathlib import Path

RESOURCES = Path(__file__).parent
RHYME_AUDIO = RESOURCES / "rhyme"
RHYME_DESIGN = RHYME_AUDIO / "test_design.csv"
# The demo's design has 36 trials of the rhyme set, each on a recording of its own.
DEMO_DESIGN = RHYME_AUDIO / "demo_design.csv"

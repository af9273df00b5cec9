"""The data that the wheel carries."""

from pathlib import Path

RESOURCES = Path(__file__).parent
DEMO_AUDIO = RESOURCES / "demo"
DEMO_DESIGN = DEMO_AUDIO / "demo_design.csv"
RHYME_AUDIO = RESOURCES / "rhyme"
RHYME_DESIGN = RHYME_AUDIO / "test_design.csv"

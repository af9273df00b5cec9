"""The data that the wheel carries."""

from pathlib import Path

RESOURCES = Path(__file__).parent
RHYME_AUDIO = RESOURCES / "rhyme"
RHYME_DESIGN = RHYME_AUDIO / "test_design.csv"
DEMO_DESIGN = RHYME_AUDIO / "demo_design.csv"  # 36 of its trials, each on a recording of its own

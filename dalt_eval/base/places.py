"""Where downloads and results land by default, relative to the working directory."""

from pathlib import Path

DATA = Path("data")
RESULTS = DATA / "take_the_test"
# The corpus has a folder for each language.
CORPUS = DATA / "corpus"
STUDY = DATA / "study"
PVQD = DATA / "pvqd"
CACHE = DATA / "cache"

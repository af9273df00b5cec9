"""The DALT's recordings and designs, one language at a time."""

import re
from pathlib import Path

from dalt_eval.base import places
from dalt_eval.base.errors import DaltError
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import corpus_code
from dalt_eval.sources import github
from dalt_eval.sources.download import DownloadError, Fetched

REPOSITORY = "cisco/multilingual-speech-testing"
COMMITS = ("e758c767ab1cc054a81a712141f25ac069cd9265", "7d1e8f35c35faebac2497fe79e9aceb4cf2d6894")
GERMAN_DESIGN_COMMIT = "49c61910774894e57c895bf53d7a5d5669c52060"  # has it under an older path
TONAL_DESIGN_COMMIT = "43c0018a156e45bb4ff730cba241159aea5ed220"  # likewise
LANGUAGES = {  # the folder's name, and the commits in the order to look for it
    "en": ("English", COMMITS),
    "de": ("German", (*COMMITS[::-1], GERMAN_DESIGN_COMMIT)),
    "fr": ("French", COMMITS[::-1]),
    "es": ("Spanish", COMMITS[::-1]),
    "zh": ("Chinese", COMMITS),
    "zh-tonal": ("Chinese-tonal", (*COMMITS, TONAL_DESIGN_COMMIT)),
}
LICENCE = (
    "The recordings are under CC BY-SA 4.0 (https://creativecommons.org/licenses/by-sa/4.0/),\n"
    "which also covers anonymized versions that you share. Cite Lechler and Wojcicki,\n"
    '"Crowdsourced Multilingual Speech Intelligibility Testing", ICASSP 2024.'
)


def fetch_corpus(
    language: str = "en", folder: Path = places.CORPUS, progress: Progress = no_progress
) -> Fetched:
    """Fill `<folder>/<code>/`. The design comes last, so where it is, the recordings are too."""
    code = _language_code(language)
    name, commits = LANGUAGES[code]
    with github.connect() as host:
        for commit in commits:
            listed = github.snapshot(host, REPOSITORY, commit, folder)
            for path in listed.blobs:
                if found := re.fullmatch(rf"(.*16kHz[^/]*/{name}/)test_design\.csv", path):
                    audio, root = listed.below(f"{found[1]}test-data"), found[1]
                    return listed.fetch(
                        host, audio, folder / code, progress, strip=root, last=[path]
                    )
    raise DownloadError(
        f"The pinned commits of {REPOSITORY} hold no {name} test_design.csv. Download it and its "
        f"test-data folder from https://github.com/{REPOSITORY} into {folder / code}."
    )


def _language_code(language: str) -> str:
    if (code := corpus_code(language)) in LANGUAGES:
        return code
    raise DaltError(f"The corpus has no language {language!r}. It has {', '.join(LANGUAGES)}.")

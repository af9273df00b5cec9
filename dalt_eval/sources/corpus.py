"""The DALT's recordings and designs, one language at a time."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

from dalt_eval.base import places
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.base.settings import corpus_code
from dalt_eval.sources import github
from dalt_eval.sources.download import Downloader, DownloadError, Fetched, is_intact

REPOSITORY = "cisco/multilingual-speech-testing"
DESIGN = "test_design.csv"
COMMITS = ("e758c767ab1cc054a81a712141f25ac069cd9265", "7d1e8f35c35faebac2497fe79e9aceb4cf2d6894")
# Earlier commits that are known to hold the German design and the design of Mandarin's tones.
GERMAN_DESIGN_COMMIT = "49c61910774894e57c895bf53d7a5d5669c52060"
TONAL_DESIGN_COMMIT = "43c0018a156e45bb4ff730cba241159aea5ed220"
# For each language: its folder's name in the repository, and the commits to search, in order.
LANGUAGES = {
    "en": ("English", COMMITS),
    "de": ("German", (*COMMITS[::-1], GERMAN_DESIGN_COMMIT)),
    "fr": ("French", COMMITS[::-1]),
    "es": ("Spanish", COMMITS[::-1]),
    "zh": ("Chinese", COMMITS),
    "zh-tonal": ("Chinese-tonal", (*COMMITS, TONAL_DESIGN_COMMIT)),
}
LICENCE = (
    "The recordings are under CC BY-SA 4.0 (https://creativecommons.org/licenses/by-sa/4.0/), "
    "which also covers anonymized versions that you share. Cite Lechler and Wojcicki, "
    '"Crowdsourced Multilingual Speech Intelligibility Testing", ICASSP 2024.'
)


def fetch_corpus(
    language: str = "en", folder: Path = places.CORPUS, progress: Progress = no_progress
) -> Fetched:
    """Download a language's recordings and design into `<folder>/<code>/`, or verify them there.

    The design is written last, so a folder that has it also has all the recordings.
    """
    code = _language_code(language)
    with github.connect() as host:
        commit, root, recordings = _find(host, code, folder)
        return commit.fetch(
            host, recordings, folder / code, progress, strip=root, last=[root + DESIGN]
        )


def ensure_corpus(
    language: str = "en", folder: Path = places.CORPUS, progress: Progress = no_progress
) -> Path:
    """The path of a language's design, after downloading the corpus if it is not there.

    Before a download, a note says what is coming, how large it is and under which licence.
    """
    code = _language_code(language)
    design = folder / code / DESIGN
    if design.is_file():
        return design
    try:
        with github.connect() as host:
            commit, _, recordings = _find(host, code, folder)
        megabytes = sum(commit.size_of(path) for path in recordings) / 1e6
        progress.note(
            f"Fetching the {LANGUAGES[code][0]} DALT corpus from github.com/{REPOSITORY} into "
            f"{design.parent}: {counted(len(recordings), 'recording')}, {megabytes:,.1f} MB. "
            f"{LICENCE}"
        )
        fetch_corpus(code, folder, progress)
    except DownloadError as error:
        raise DownloadError(
            f"The DALT corpus is not in {design.parent}, and could not be fetched. {error}\n"
            "To test without it, use the bundled English recordings: `--design rhyme`."
        ) from error
    return design


def is_corpus_file(path: Path) -> bool:
    """Whether a file is an unchanged one of the public corpus, in its download folder.

    It is checked against the hashes that were saved when it was fetched, without the network.
    """
    path = path.resolve()
    for folder in path.parents:
        for listing in github.saved_listings(REPOSITORY, folder):
            # A missing file or a damaged list of hashes does not prove that a recording is public.
            with suppress(OSError, DaltError):
                blob_ids = _blob_ids_by_name(listing).get(path.name, [])
                if any(is_intact(path, blob_id) for blob_id in blob_ids):
                    return True
    return False


@lru_cache(maxsize=8)
def _blob_ids_by_name(listing: Path) -> dict[str, list[str]]:
    blob_ids = defaultdict(list)
    for path, (blob_id, _) in github.read_listing(listing).blobs.items():
        blob_ids[PurePosixPath(path).name].append(blob_id)
    return blob_ids


def _find(host: Downloader, code: str, folder: Path) -> tuple[github.Snapshot, str, list[str]]:
    """Find the first pinned commit of the corpus's repository that holds a language.

    Returns the commit, the language's folder in it, and the paths of the recordings.
    """
    name, commit_ids = LANGUAGES[code]
    for commit_id in commit_ids:
        commit = github.snapshot(host, REPOSITORY, commit_id, folder)
        for path in commit.blobs:
            if found := re.fullmatch(rf"(.*16kHz[^/]*/{name}/){re.escape(DESIGN)}", path):
                root = found[1]
                return commit, root, commit.below(f"{root}test-data")
    raise DownloadError(
        f"The pinned commits of {REPOSITORY} hold no {name} {DESIGN}. Download it and its "
        f"test-data folder from https://github.com/{REPOSITORY} into {folder / code}."
    )


def _language_code(language: str) -> str:
    if (code := corpus_code(language)) in LANGUAGES:
        return code
    raise DaltError(f"The corpus has no language {language!r}. It has {', '.join(LANGUAGES)}.")

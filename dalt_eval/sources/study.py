"""The published study's ratings, item lists and audio."""

from pathlib import Path

from dalt_eval.base.progress import Progress
from dalt_eval.sources import github
from dalt_eval.sources.download import Fetched
from dalt_eval.study import layout

RESULTS_REPOSITORY = "VictorMenestrel/DALT-ANON-RESULTS-ANALYSIS"
RESULTS_COMMIT = "d220d897bcf6448da43be07f6c717a1dea5222f7"
# The study names no commit of the repository with its item lists, so the default branch is used.
ITEMS_REPOSITORY = "VictorMenestrel/DALT-for-Speech-Anonymizers"
ROOT = "data/"
DATABASES = ("data/human_ratings.db", "data/ASR_ratings.db")
CARRIER_AUDIO = f"data/audio/{layout.CARRIER_AUDIO}"
CARRIER_METADATA = f"data/audio/{layout.CARRIER_METADATA}"
CARRIER_TTS = f"data/audio/{layout.TTS_CONDITION}"
LICENCE = (
    'Cite Ménestrel, Möller, Ouni and Kolossa, "ASR ensembling for phoneme intelligibility '
    'evaluation of speech anonymizers", arXiv 2609.28577. The recorded and anonymized audio '
    "derives from that of Lechler and Wojcicki (ICASSP 2024), under CC BY-SA 4.0."
)


def fetch_study(
    folder: Path, progress: Progress, *, audio: bool = False, carrier_audio: bool = False
) -> list[Fetched]:
    """Download the study's databases into `folder`, or verify them there without the network.

    `audio` and `carrier_audio` each add those recordings, and the lists of items that use them.
    """
    with github.connect() as host:
        results = github.snapshot(host, RESULTS_REPOSITORY, RESULTS_COMMIT, folder)
        paths = list(DATABASES)
        if carrier_audio:
            paths += results.below(CARRIER_AUDIO) + results.below(CARRIER_TTS)
        elif audio and CARRIER_METADATA in results.blobs:
            paths.append(CARRIER_METADATA)
        parts = [results.fetch(host, paths, folder, progress, strip=ROOT)]
        if audio or carrier_audio:
            items = github.snapshot(host, ITEMS_REPOSITORY, None, folder)
            recordings = items.below("data/audio/samples") if audio else []
            lists = items.below("data/samples")
            parts.append(items.fetch(host, recordings, folder, progress, strip=ROOT, last=lists))
    return parts

"""The Perceptual Voice Qualities Database, from Mendeley Data."""

from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, Field

from dalt_eval.base import places
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.sources.download import Downloader, DownloadError, Fetched, RemoteFile, base_url

DATASET = "9dz247gnyb"
VERSION = 4
DOI = f"10.17632/{DATASET}.{VERSION}"
AUDIO_FOLDER_ID = "f2a03da4-7dec-444e-8b4f-f38a4fe67f2b"
RATINGS_FOLDER_ID = "8595fa87-a167-4129-b3ff-ad8b75074ce0"
RECORDINGS, WORKBOOKS = 296, 13
BY_HAND = (
    f"You can also download it in a browser, from https://data.mendeley.com/datasets/{DATASET}/"
    f"{VERSION}; the voice commands read the unpacked folders as they are."
)
LICENCE = (
    "PVQD is under CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/). Cite Walden (2022),\n"
    f'"Perceptual Voice Qualities Database (PVQD)", Mendeley Data, V{VERSION}, doi {DOI}.'
)


class _Content(BaseModel, frozen=True):
    sha256_hash: str = Field(pattern="^[0-9a-f]{64}$")


class _File(BaseModel, frozen=True):
    id: str
    filename: str
    size: int
    content_details: _Content
    folder_id: str | None = None


class _Dataset(BaseModel, frozen=True):
    version: int
    files: list[_File]


def fetch_pvqd(folder: Path = places.PVQD, progress: Progress = no_progress) -> Fetched:
    """Download the Perceptual Voice Qualities Database into `audio/` and `ratings/`.

    The ratings come last, so that they never stand beside only part of the audio.
    """
    site = base_url("DALT_MENDELEY_URL", "https://data.mendeley.com")
    try:
        with Downloader() as host:
            listed = host.json(f"{site}/public-api/datasets/{DATASET}?version={VERSION}", _Dataset)
            if listed.version != VERSION:
                raise DownloadError(f"{site} lists version {listed.version}, not {VERSION}.")
            audio = _files(site, listed, AUDIO_FOLDER_ID, "audio")
            ratings = _files(site, listed, RATINGS_FOLDER_ID, "ratings")
            if len(audio) < RECORDINGS or len(ratings) < WORKBOOKS:
                raise DownloadError(
                    f"{site} lists only {len(audio)} of PVQD's {RECORDINGS} recordings "
                    f"and {len(ratings)} of its {WORKBOOKS} workbooks."
                )
            return host.fetch(f"doi:{DOI}", folder, audio, progress, last=ratings)
    except DownloadError as error:
        raise DownloadError(f"{error}\n{BY_HAND}") from error


def _files(site: str, listed: _Dataset, folder_id: str, name: str) -> list[RemoteFile]:
    return [
        RemoteFile(
            f"{name}/{file.filename}",
            f"{site}/public-files/datasets/{DATASET}/files/{quote(file.id, '')}/file_downloaded",
            file.size,
            file.content_details.sha256_hash,
        )
        for file in listed.files
        if file.folder_id == folder_id
    ]

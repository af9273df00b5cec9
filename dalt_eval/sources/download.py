"""Downloading data sets. A file appears under its name only once its hash has been checked."""

import email.utils
import hashlib
import logging
import os
import re
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx
import tenacity
from pydantic import TypeAdapter, ValidationError

from dalt_eval.asr.forecast import download_notice
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import replacing
from dalt_eval.base.progress import Progress

CONNECTIONS = 4
TIMEOUT = httpx.Timeout(60, connect=15)
TRIES = 4
# A failed download is tried again after 1, 3 and 9 seconds.
BACKOFF = tenacity.wait_exponential(exp_base=3)
# After a rate limit that names no waiting time, downloads pause for as long as GitHub recommends.
THROTTLED_SECONDS = 60
# If a host asks for a pause of over five minutes, the download stops and says when to come back.
MAX_WAIT_SECONDS = 300
LFS_START = b"version https://git-lfs.github.com/spec/v1\n"
MAX_POINTER_BYTES = 1_024
RESUME = "Run the command again: it keeps the files that arrived."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteFile:
    # A file's name is its path within the download folder, with forward slashes.
    name: str
    url: str
    size: int
    # The digest is git's hash of the file (40 digits), or the file's SHA-256 (64 digits).
    digest: str
    # A file's content is fetched from `lfs_url` if its usual address gives only a Git LFS pointer.
    lfs_url: str = ""
    # A local copy of the file, if there is an intact one, is used in place of a download.
    copy: Path | None = None


@dataclass(frozen=True)
class Fetched:
    """What a download folder holds after fetching, and how many files were newly downloaded."""

    source: str
    folder: Path
    files: int
    downloaded: int
    megabytes: float


class DownloadError(DaltError):
    """A download failed: the host was out of reach, refused, or sent the wrong content."""


class _Retryable(Exception):
    """A failed request that may succeed when it is repeated."""

    def __init__(self, fault: str, advice: str = "") -> None:
        super().__init__(fault)
        self.advice = advice


def base_url(variable: str, default: str) -> str:
    """A host's address, or that of the mirror which an environment variable names."""
    url = os.environ.get(variable) or default
    if not url.startswith(("https://", "http://")):
        raise DaltError(f"{variable} is {url!r}. It must begin with https:// or http://.")
    return url.rstrip("/")


class Downloader:
    """Sends requests to one host. When the host asks for a pause, every connection pauses."""

    def __init__(self, headers: Mapping[str, str] | None = None, limit_advice: str = "") -> None:
        # Mendeley Data refuses requests with an HTTP library's default User-Agent.
        agent = {"User-Agent": "dalt-eval"}
        try:
            self._client = httpx.Client(
                headers=agent | dict(headers or {}), timeout=TIMEOUT, follow_redirects=True
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise DownloadError(f"Check HTTPS_PROXY and ALL_PROXY: {error}") from error
        self.limit_advice = limit_advice
        self._resume_at = 0.0
        self._has_answered = False
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()

    def json[T](self, url: str, shape: type[T]) -> T:
        def parse(response: httpx.Response) -> T:
            try:
                return TypeAdapter(shape).validate_json(response.read())
            except ValidationError as error:
                raise DownloadError(
                    f"{url} did not answer with the expected listing, but with "
                    f"{response.text[:80]!r}. A proxy or a login page may be in the way."
                ) from error

        return self._get(url, parse)

    def fetch(
        self,
        source: str,
        folder: Path,
        files: Sequence[RemoteFile],
        progress: Progress,
        *,
        last: Sequence[RemoteFile] = (),
    ) -> Fetched:
        """Download the files that the folder lacks, or holds with another hash.

        The files in `last` come after all others, so that their presence marks a complete folder.
        """
        every = [*files, *last]
        _check_names(source, [file.name for file in every])
        missing_bytes = sum(file.size for file in every if not (folder / file.name).exists())
        if notice := download_notice(missing_bytes):
            progress.note(notice)
        advance = progress(f"Fetching into {folder}", len(every))
        downloaded = 0
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            for stage in (files, last):
                jobs = [pool.submit(self._fetch_file, file, folder) for file in stage]
                for job in as_completed(jobs):
                    if job.result():
                        downloaded += 1
                    advance(1)
        except BaseException:
            self._stop.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        size = sum((folder / file.name).stat().st_size for file in every)
        return Fetched(source, folder, len(every), downloaded, size / 1e6)

    def _fetch_file(self, file: RemoteFile, folder: Path) -> bool:
        """Download one file into a folder. Returns False if it was already there and intact."""
        path = folder / file.name
        if path.is_file() and is_intact(path, file.digest):
            return False
        with replacing(path) as draft:
            if file.copy and file.copy.is_file() and is_intact(file.copy, file.digest):
                shutil.copyfile(file.copy, draft)
            else:
                self._save(file.url, draft, file.size, lambda: _has_digest(draft, file.digest))
            if size := _pointer_size(draft):
                self._save(file.lfs_url, draft, size, lambda: is_intact(draft, file.digest))
            # An existing file that differs from the published one may be the user's own edit, so
            # keep it as a backup.
            if path.is_file():
                kept = path.replace(f"{path}.{_sha256(path)[:8]}.bak")
                log.warning("%s was not the published file, and is now %s.", path, kept.name)
        return True

    def _save(self, url: str, path: Path, size: int, is_right: Callable[[], bool]) -> None:
        def write(response: httpx.Response) -> None:
            with path.open("wb") as file:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    if file.tell() > size or self._stop.is_set():
                        break
            if not is_right():
                raise _Retryable("the content does not have the listed hash")

        self._get(url, write)

    def _get[T](self, url: str, read: Callable[[httpx.Response], T]) -> T:
        retrying = tenacity.Retrying(
            sleep=self._pause,
            stop=tenacity.stop_after_attempt(TRIES),
            wait=BACKOFF,
            retry=tenacity.retry_if_exception_type(_Retryable),
            reraise=True,
        )
        try:
            return retrying(self._try, url, read)
        except _Retryable as error:
            message = f"Could not download {url}: {error}. {RESUME} {error.advice}"
            raise DownloadError(message.rstrip()) from error

    def _pause(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise DownloadError("The download was stopped.")

    def _try[T](self, url: str, read: Callable[[httpx.Response], T]) -> T:
        # Check the time again after each pause: while one download thread waits out a rate limit,
        # another may be told to wait longer.
        while (left := self._resume_at - time.monotonic()) > 0:
            self._pause(left)
        try:
            with self._client.stream("GET", url) as response:
                self._has_answered = True
                self._check_status(response)
                return read(response)
        except (httpx.RequestError, httpx.InvalidURL) as error:
            fault = str(error) or type(error).__name__
            if self._has_answered or isinstance(error, httpx.RemoteProtocolError):
                raise _Retryable(fault) from error
            raise DownloadError(
                f"Cannot reach {url} ({fault}). Check the network and HTTPS_PROXY, "
                "or fetch on another machine and copy the folder here."
            ) from error

    def _check_status(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        host, status = response.url.host, f"HTTP {response.status_code} {response.reason_phrase}"
        seconds = _requested_wait(response)
        if seconds is None and not response.is_server_error:
            # GitHub also answers some rate limits with a bare 403.
            advice = self.limit_advice if response.status_code == 403 else ""
            raise DownloadError(f"{response.url} answered {status}. {advice}".rstrip())
        if seconds is None:
            raise _Retryable(status)
        if seconds > MAX_WAIT_SECONDS:
            raise DownloadError(
                f"{host} limits requests, and takes no more for {seconds / 60:.0f} minutes. "
                f"{RESUME} {self.limit_advice}".rstrip()
            )
        if self._resume_at < time.monotonic():
            advice = "" if self._resume_at else self.limit_advice
            log.warning("%s limits requests: waiting %.0f s. %s", host, seconds, advice)
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)
        raise _Retryable(f"{host} limits requests ({status})", self.limit_advice)


def _requested_wait(response: httpx.Response) -> float | None:
    """The seconds that a host asks us to pause, or None if its answer is not a rate limit."""
    headers = response.headers
    now = _timestamp(headers.get("date", "")) or time.time()
    retry_after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    if retry_after.isdecimal():
        return float(retry_after)
    if then := _timestamp(retry_after):
        return max(0, then - now)
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0, int(reset) - now)
    return THROTTLED_SECONDS if response.status_code == 429 else None


def _timestamp(http_date: str) -> float | None:
    parts = email.utils.parsedate_tz(http_date)
    return email.utils.mktime_tz(parts) if parts else None


def _check_names(source: str, names: Sequence[str]) -> None:
    """Refuse a listing whose names would leave the download folder, or overwrite each other."""
    for name, count in Counter(names).items():
        if {"", ".", ".."} & set(name.split("/")) or re.search(r"[\\:\x00-\x1f]", name):
            raise DownloadError(f"{source} lists {name!r}, which is no name within a folder.")
        if count > 1:
            raise DownloadError(f"{source} lists two files named {name!r}.")


def is_intact(path: Path, digest: str) -> bool:
    """Whether a downloaded file matches its published hash.

    For a file in Git LFS, the published hash is that of the pointer to its content.
    """
    if _has_digest(path, digest):
        return not _pointer_size(path)
    pointer = LFS_START + f"oid sha256:{_sha256(path)}\nsize {path.stat().st_size}\n".encode()
    return hashlib.sha1(_blob_header(len(pointer)) + pointer).hexdigest() == digest


def _has_digest(path: Path, digest: str) -> bool:
    if len(digest) == 64:
        return _sha256(path) == digest
    header = _blob_header(path.stat().st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header)).hexdigest() == digest


def _blob_header(size: int) -> bytes:
    return b"blob %d\0" % size


def _pointer_size(path: Path) -> int:
    """The size of the content that a Git LFS pointer stands for, or 0 for any other file."""
    with path.open("rb") as file:
        pointer = re.match(
            re.escape(LFS_START) + rb".*\nsize (\d+)\n", file.read(MAX_POINTER_BYTES)
        )
    return int(pointer[1]) if pointer else 0


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

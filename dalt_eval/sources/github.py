"""Downloading the files of one commit on GitHub.

GitHub's API allows 60 requests an hour without a token, so it is asked only once, for the commit's
list of files. The files come from the raw host, and are checked against the listed hashes.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import BaseModel, Field, RootModel, ValidationError

from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import write_text
from dalt_eval.base.progress import Progress
from dalt_eval.sources.download import Downloader, DownloadError, Fetched, RemoteFile, base_url

# The usual GITHUB_TOKEN is not read, so that a mirror never gets it without the user's knowledge.
TOKEN_VARIABLE = "DALT_GITHUB_TOKEN"
LISTINGS = ".listings"
CLONES = ".clones"
BY_GIT = "Git is not so limited. Run these lines first, and the files are taken from the clone:"
SYMLINK_MODE = "120000"

type GitId = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]


class _TreeEntry(BaseModel, frozen=True):
    path: str
    mode: str
    type: str
    sha: GitId
    size: int = 0


class _Tree(BaseModel, frozen=True):
    tree: list[_TreeEntry]
    truncated: bool


class _Commit(BaseModel, frozen=True):
    sha: GitId


class _Commits(RootModel[Annotated[list[_Commit], Field(min_length=1)]]):
    pass


class Snapshot(BaseModel, frozen=True):
    """The list of a commit's files, as it is saved in a download folder."""

    version: Literal[1] = 1
    repository: str
    commit: GitId
    # `blobs` gives git's hash and the size of each file, by its path.
    blobs: dict[str, tuple[GitId, int]]

    @property
    def source(self) -> str:
        return f"{self.repository}@{self.commit}"

    def size_of(self, path: str) -> int:
        return self.blobs[path][1]

    def below(self, folder: str) -> list[str]:
        """The paths of the commit's files in a folder and all its subfolders."""
        if paths := [path for path in self.blobs if path.startswith(f"{folder}/")]:
            return paths
        raise DownloadError(f"{self.source} has no files in {folder}.")

    def fetch(
        self,
        github: Downloader,
        paths: Sequence[str],
        folder: Path,
        progress: Progress,
        *,
        strip: str,
        last: Sequence[str] = (),
    ) -> Fetched:
        """Download some of a commit's files into a folder, with the files in `last` at the end.

        The prefix `strip` is removed from each path. GitHub limits downloads but not git. So at
        that limit the user is told how to make a clone, and the next run takes the files from
        there.
        """
        clone = folder / CLONES / self.repository.partition("/")[2]
        files = [self._file(path, strip, clone) for path in paths]
        last_files = [self._file(path, strip, clone) for path in last]
        usual_advice = github.limit_advice
        github.limit_advice = self._clone_advice([*paths, *last], clone)
        fetched = github.fetch(self.source, folder, files, progress, last=last_files)
        github.limit_advice = usual_advice
        return fetched

    def _clone_advice(self, paths: Sequence[str], clone: Path) -> str:
        """The git commands with which a user can check out just the needed files into a clone."""
        patterns = {f"/{path.parent}/*{path.suffix}" for path in map(PurePosixPath, paths)}
        address = f"https://github.com/{self.repository}"
        commands = (
            ["git", "clone", "--filter=blob:none", "--no-checkout", address, str(clone)],
            ["git", "-C", str(clone), "sparse-checkout", "set", "--no-cone", *sorted(patterns)],
            ["git", "-C", str(clone), "checkout", self.commit],
        )
        return "\n  ".join([BY_GIT, *(shlex.join(command) for command in commands)])

    def _file(self, path: str, strip: str, clone: Path) -> RemoteFile:
        if path not in self.blobs:
            raise DownloadError(f"{self.source} has no file {path}.")
        blob_id, size = self.blobs[path]
        raw = base_url("DALT_GITHUB_RAW_URL", "https://raw.githubusercontent.com")
        lfs = base_url("DALT_GITHUB_LFS_URL", "https://media.githubusercontent.com/media")
        place = f"{self.repository}/{self.commit}/{quote(path)}"
        return RemoteFile(
            name=path.removeprefix(strip),
            url=f"{raw}/{place}",
            size=size,
            digest=blob_id,
            lfs_url=f"{lfs}/{place}",
            copy=clone / path,
        )


def connect() -> Downloader:
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        return Downloader({"Authorization": f"Bearer {token}"})
    return Downloader(limit_advice=f"A GitHub token in {TOKEN_VARIABLE} raises the limit.")


def saved_listings(repository: str, folder: Path) -> list[Path]:
    """Find the lists of a repository's files that earlier downloads saved in a folder."""
    return sorted((folder / LISTINGS).glob(_listing_name(repository, "*")))


def read_listing(path: Path) -> Snapshot:
    try:
        return Snapshot.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise DaltError(
            f"{path} is damaged, or from a newer version of dalt-eval. Delete it and rerun."
        ) from error


def _listing_name(repository: str, commit: str) -> str:
    return f"{repository.replace('/', '--')}@{commit}.json"


def snapshot(github: Downloader, repository: str, commit: str | None, folder: Path) -> Snapshot:
    """List the files of a commit, or of the default branch if `commit` is None.

    The list is saved in `folder`, so that later runs need no network and get the same commit.
    """
    record = folder / LISTINGS / _listing_name(repository, commit or "default")
    if record.exists():
        return read_listing(record)
    api = f"{base_url('DALT_GITHUB_API_URL', 'https://api.github.com')}/repos/{repository}"
    commit = commit or github.json(f"{api}/commits?per_page=1", _Commits).root[0].sha
    blobs = {
        path: (entry.sha, entry.size)
        for path, entry in _walk(github, f"{api}/git/trees", commit, "")
        if entry.type == "blob" and entry.mode != SYMLINK_MODE
    }
    listed = Snapshot(repository=repository, commit=commit, blobs=blobs)
    write_text(record, listed.model_dump_json())
    return listed


def _walk(
    github: Downloader, trees: str, tree: str, prefix: str
) -> Iterator[tuple[str, _TreeEntry]]:
    """Every entry of a git tree, with its path.

    GitHub cuts a recursive listing off at 100,000 entries or 7 MB. Then each subfolder is listed
    with a request of its own.
    """
    whole = github.json(f"{trees}/{tree}?recursive=1", _Tree)
    listed = github.json(f"{trees}/{tree}", _Tree) if whole.truncated else whole
    if listed.truncated:
        raise DownloadError(f"{trees}/{tree} has too many entries to list. Use git clone.")
    for entry in listed.tree:
        yield prefix + entry.path, entry
        if whole.truncated and entry.type == "tree":
            yield from _walk(github, trees, entry.sha, f"{prefix}{entry.path}/")

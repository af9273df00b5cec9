"""Files of one commit on GitHub.

The API allows 60 requests an hour without a token, so it is asked only for the commit's
listing, once. The files come from the raw host, and are checked against the listed blob ids.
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

TOKEN_VARIABLE = "DALT_GITHUB_TOKEN"  # not GITHUB_TOKEN, which a mirror must not get unasked
LISTINGS = ".listings"
CLONES = ".clones"
BY_GIT = "Git is not so limited. Run these lines first, and the files are taken from the clone:"
SYMLINK_MODE = "120000"

type GitId = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]


class _Entry(BaseModel, frozen=True):
    path: str
    mode: str
    type: str
    sha: GitId
    size: int = 0


class _Tree(BaseModel, frozen=True):
    tree: list[_Entry]
    truncated: bool


class _Commit(BaseModel, frozen=True):
    sha: GitId


class _Commits(RootModel[Annotated[list[_Commit], Field(min_length=1)]]):
    pass


class Snapshot(BaseModel, frozen=True):
    """A commit's listing."""

    version: Literal[1] = 1
    repository: str
    commit: GitId
    blobs: dict[str, tuple[GitId, int]]  # id and size, by path

    @property
    def source(self) -> str:
        return f"{self.repository}@{self.commit}"

    def size_of(self, path: str) -> int:
        return self.blobs[path][1]

    def below(self, folder: str) -> list[str]:
        """The paths at any depth in `folder`."""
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
        """As `Downloader.fetch`, each file under its path less the prefix `strip`.

        GitHub limits raw downloads but not git, so the files are also looked for in a clone.
        """
        clone = folder / CLONES / self.repository.partition("/")[2]
        files, marks = ([self._file(p, strip, clone) for p in own] for own in (paths, last))
        patterns = {f"/{p.parent}/*{p.suffix}" for p in map(PurePosixPath, [*paths, *last])}
        address = f"https://github.com/{self.repository}"
        commands = (
            ["git", "clone", "--filter=blob:none", "--no-checkout", address, str(clone)],
            ["git", "-C", str(clone), "sparse-checkout", "set", "--no-cone", *sorted(patterns)],
            ["git", "-C", str(clone), "checkout", self.commit],
        )
        steps = "".join(f"\n  {shlex.join(command)}" for command in commands)
        before, github.limit_advice = github.limit_advice, f"{BY_GIT}{steps}"
        fetched = github.fetch(self.source, folder, files, progress, last=marks)
        github.limit_advice = before
        return fetched

    def _file(self, path: str, strip: str, clone: Path) -> RemoteFile:
        if path not in self.blobs:
            raise DownloadError(f"{self.source} has no file {path}.")
        blob_id, size = self.blobs[path]
        raw = base_url("DALT_GITHUB_RAW_URL", "https://raw.githubusercontent.com")
        lfs = base_url("DALT_GITHUB_LFS_URL", "https://media.githubusercontent.com/media")
        place = f"{self.repository}/{self.commit}/{quote(path)}"
        name = path.removeprefix(strip)
        return RemoteFile(name, f"{raw}/{place}", size, blob_id, f"{lfs}/{place}", clone / path)


def connect() -> Downloader:
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        return Downloader({"Authorization": f"Bearer {token}"})
    return Downloader(limit_advice=f"A GitHub token in {TOKEN_VARIABLE} raises the limit.")


def snapshot(github: Downloader, repository: str, commit: str | None, folder: Path) -> Snapshot:
    """List a commit, or with None the default branch. The folder remembers the answer."""
    record = folder / LISTINGS / f"{repository.replace('/', '--')}@{commit or 'default'}.json"
    if record.exists():
        try:
            return Snapshot.model_validate_json(record.read_bytes())
        except ValidationError as error:
            raise DaltError(
                f"{record} is damaged, or from a newer version of dalt-eval. Delete it and rerun."
            ) from error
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


def _walk(github: Downloader, trees: str, tree: str, prefix: str) -> Iterator[tuple[str, _Entry]]:
    """GitHub cuts a listing off at 100,000 entries or 7 MB; then each subtree is listed alone."""
    whole = github.json(f"{trees}/{tree}?recursive=1", _Tree)
    listed = github.json(f"{trees}/{tree}", _Tree) if whole.truncated else whole
    if listed.truncated:
        raise DownloadError(f"{trees}/{tree} has too many entries to list. Use git clone.")
    for entry in listed.tree:
        yield prefix + entry.path, entry
        if whole.truncated and entry.type == "tree":
            yield from _walk(github, trees, entry.sha, f"{prefix}{entry.path}/")

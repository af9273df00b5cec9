"""The folder of a command's output. It holds one system at a time, and only whole files."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from dalt_eval.base.audio import find_audio
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.base.files import locked, write_text
from dalt_eval.base.progress import Progress

OWN_FOLDER = ".dalt-command"


class _Record(BaseModel, frozen=True):
    """What made the outputs. Version 1 did not list the inputs here."""

    version: Literal[1, 2] = 2
    command: tuple[str, ...]
    inputs: dict[str, str] | None = None  # a digest, by the output's name


class AudioFolder:
    """An output's name is its path in the folder, without the suffix."""

    def __init__(
        self, path: Path, command: tuple[str, ...], inputs: Mapping[str, Path | str], reuse: bool
    ) -> None:
        self.path, self._own = path, path / OWN_FOLDER
        digests = {name: _digest(source) for name, source in inputs.items()}
        self._record, self._has_begun = _Record(command=command, inputs=digests), False
        self.outputs = self._reusable(digests) if reuse else {}
        shutil.rmtree(self._own / "drafts", ignore_errors=True)  # what a killed run left
        (self._own / "drafts").mkdir(exist_ok=True)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._own / "drafts", ignore_cleanup_errors=True) as d:
            yield Path(d)

    @contextmanager
    def spared(self, progress: Progress) -> Iterator[Path]:
        """A draft that stays while outputs are lacking. It is never reused: it may be cut short."""
        (made := self._own / "drafts" / "output").mkdir()
        try:
            yield made
        finally:
            if self.outputs.keys() == (self._record.inputs or {}).keys():
                shutil.rmtree(made, ignore_errors=True)
            elif n := len(find_audio(made)):
                progress.note(f"Until the next run, {made} has {counted(n, 'unused recording')}.")

    def keep(self, name: str, draft: Path) -> None:
        """Earlier output goes only now, so a program that never succeeds destroys none."""
        if not self._has_begun:
            for stale in set(find_audio(self.path)) - set(self.outputs.values()):
                stale.unlink()
            write_text(record_path(self.path), self._record.model_dump_json())
            self._has_begun = True
        target = self.path / f"{name}{draft.suffix}"
        target.parent.mkdir(parents=True, exist_ok=True)
        if draft.is_symlink():  # what it points to may be about to go
            shutil.copyfile(draft, draft := draft.with_name(f".{draft.name}"))
        self.outputs[name] = draft.replace(target)

    def _reusable(self, digests: dict[str, str]) -> dict[str, Path]:
        path = record_path(self.path)
        if not path.exists():
            return {}
        try:
            earlier = _Record.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise DaltError(
                f"{path} is damaged, or from a newer version. Run without --reuse-audio."
            ) from error
        made_of = digests if earlier.inputs is None else earlier.inputs
        if earlier.command != self._record.command:
            raise DaltError(
                f"The audio in {self.path} is that of another command: {' '.join(earlier.command)}"
                "\nRun without --reuse-audio to replace it, or use another --name."
            )
        present = {
            p.relative_to(self.path).with_suffix("").as_posix(): p for p in find_audio(self.path)
        }
        return {n: present[n] for n in digests if n in present and made_of.get(n) == digests[n]}


def record_path(folder: Path) -> Path:
    """Without this file, nothing in the folder is reused."""
    return folder / OWN_FOLDER / "record.json"


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    if not (path / OWN_FOLDER).is_dir() and find_audio(path):
        raise DaltError(f"{path} holds audio that --command did not make. Use another --name.")
    busy = f"Another run is writing to {path}. Wait, or use another --name."
    with locked(path / OWN_FOLDER / "lock", busy):
        yield


def _digest(source: Path | str) -> str:
    content = source.read_bytes() if isinstance(source, Path) else source.encode()
    return hashlib.sha256(content).hexdigest()[:16]

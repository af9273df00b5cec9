"""The folder `<name>_audio`, which holds the audio that we made for one system.

New audio is gathered in a hidden staging folder, and swapped in only when it is complete. A record
lists each file that we put in the folder, with a hash of its bytes. No other file is ever deleted
or replaced, and no link is followed.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from dalt_eval.base.errors import DaltError, listing
from dalt_eval.base.files import refuse_if_input, write_text
from dalt_eval.base.names import AUDIO_SUFFIXES

HIDDEN_FOLDER = ".dalt-command"


class _Record(BaseModel):
    """What made the folder's audio. Version 1 had no `inputs`, and version 2 no `files`."""

    version: Literal[1, 2, 3] = 3
    command: tuple[str, ...]
    inputs: dict[str, str] | None = None  # a hash of each output's input, by the output's name
    files: dict[str, str] = {}  # a hash of each output, by its path in the folder


class AudioFolder:
    """An output's name is its path in the folder, without the suffix."""

    def __init__(
        self, path: Path, command: tuple[str, ...], inputs: Mapping[str, str], reuse: bool
    ) -> None:
        """Start staging. `inputs` has a hash of each output's input; `reuse` keeps old outputs."""
        self.path = path
        self._command, self._inputs = command, dict(inputs)
        self._record_file = path / HIDDEN_FOLDER / "record.json"
        self._drafts = path / HIDDEN_FOLDER / "drafts"
        # Each command is staged apart, so that a mistyped one does not cost another's progress.
        self._staging = path / HIDDEN_FOLDER / "staging" / digest("\0".join(command).encode())
        self._earlier = self._read_record()
        self._refuse_foreign([f"{name}.wav" for name in inputs], self._own_files())

        is_resumed = reuse and self._staging.is_dir()
        if reuse and not is_resumed and self._earlier and self._earlier.command != command:
            raise DaltError(
                f"The audio in {path} is that of another command: {' '.join(self._earlier.command)}"
                "\nRun without --reuse-audio to replace it, or use another --name."
            )
        if reuse and self._earlier and self._earlier.command == command:
            # Outputs that this run does not ask for are kept too, as under --subset.
            self._inputs = (self._earlier.inputs or {}) | self._inputs
        shutil.rmtree(self._drafts, ignore_errors=True)
        if not is_resumed:
            shutil.rmtree(self._staging, ignore_errors=True)
        self._drafts.mkdir(parents=True, exist_ok=True)
        self._staging.mkdir(parents=True, exist_ok=True)
        by_stem = {file.stem: file for file in self._staging.iterdir()}
        stems = {name: self._stem(name) for name in self._inputs}
        self.staged = {name: by_stem[stem] for name, stem in stems.items() if stem in by_stem}
        if reuse and not is_resumed:
            self._stage_earlier_outputs()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder for one call of a program, deleted afterwards."""
        with tempfile.TemporaryDirectory(dir=self._drafts, ignore_cleanup_errors=True) as name:
            yield Path(name)

    def lasting_scratch(self) -> Path:
        """An empty folder that stays until the audio is swapped in, or the next run starts."""
        return Path(tempfile.mkdtemp(dir=self._drafts, prefix="output-"))

    def stage(self, name: str, file: Path) -> None:
        """Keep a checked output. It is copied, since it may be a link to a file of the user's."""
        staged = self._staging / f"{self._stem(name)}{file.suffix}"
        self._copy(file, staged)
        self.staged[name] = staged

    def check_room(self) -> None:
        """Refuse if the staged audio would replace a file that is not ours, or an input."""
        own_files = self._own_files()
        self._refuse_foreign(list(self._staged_by_place()), own_files)
        for place in own_files:
            refuse_if_input(self.path / place)

    def swap_in(self) -> None:
        """Replace the earlier audio by the staged audio.

        At every step the record lists all our files, so a run can be killed at any of them.
        """
        staged = self._staged_by_place()
        for place in self._own_files():
            (self.path / place).unlink()
        files = {place: digest(file.read_bytes()) for place, file in staged.items()}
        record = _Record(command=self._command, inputs=self._inputs, files=files)
        write_text(self._record_file, record.model_dump_json())
        for place, file in staged.items():
            (self.path / place).parent.mkdir(parents=True, exist_ok=True)
            self._copy(file, self.path / place)
        # Moved first, so that a kill cannot leave a part of the staged audio to be resumed from.
        self._staging.parent.rename(self._drafts / "staging")
        shutil.rmtree(self._drafts, ignore_errors=True)

    def _stem(self, name: str) -> str:
        """A staged file is named after its input, so it is never reused for a changed input."""
        return digest(f"{name}\0{self._inputs[name]}".encode())

    def _staged_by_place(self) -> dict[str, Path]:
        return {f"{name}{file.suffix}": file for name, file in self.staged.items()}

    def _copy(self, source: Path, target: Path) -> None:
        draft = self._drafts / digest(os.fsencode(target))
        shutil.copyfile(source, draft)
        draft.replace(target)

    def _stage_earlier_outputs(self) -> None:
        earlier_inputs = (self._earlier.inputs if self._earlier else None) or {}
        for place in self._own_files():
            name = place.rpartition(".")[0]
            if name in self._inputs and earlier_inputs.get(name) == self._inputs[name]:
                self.stage(name, self.path / place)

    def _own_files(self) -> list[str]:
        """The files of the record that are still as we wrote them."""
        own = []
        for place, recorded in (self._earlier.files if self._earlier else {}).items():
            if self._is_plain_file(place) and digest((self.path / place).read_bytes()) == recorded:
                own.append(place)
        return own

    def _is_plain_file(self, place: str) -> bool:
        return self._is_direct(place) and (self.path / place).is_file()

    def _is_direct(self, place: str) -> bool:
        """Whether a path in the folder leads where it says, through no link."""
        real = os.path.realpath(self.path / place)
        return real == os.fspath(self.path.resolve() / place)

    def _refuse_foreign(self, places: list[str], own_files: list[str]) -> None:
        in_the_way = [
            str(self.path / place)
            for place in sorted(set(places) - set(own_files))
            if os.path.lexists(self.path / place) or not self._is_direct(place)
        ]
        if in_the_way:
            headline = "These are in the new audio's way, and are not files that we made"
            raise DaltError(listing(headline, in_the_way, "Move them, or use another --name."))

    def _read_record(self) -> _Record | None:
        if not self._record_file.exists():
            return None
        try:
            record = _Record.model_validate_json(self._record_file.read_bytes())
        except ValidationError as error:
            raise DaltError(
                f"{self._record_file} is damaged, or from a newer version. "
                f"Move {self.path} away, or use another --name."
            ) from error
        if record.version < 3:
            record.inputs = record.inputs or self._inputs
            record.files = self._files_named(record.inputs)
        return record

    def _files_named(self, names: Mapping[str, str]) -> dict[str, str]:
        """An old record gives its outputs' names without suffixes. Most programs write `.wav`."""
        files = {}
        for name in names:
            with suppress(StopIteration):
                places = (f"{name}{suffix}" for suffix in [".wav", *sorted(AUDIO_SUFFIXES)])
                place = next(p for p in places if os.path.lexists(self.path / p))
                if self._is_plain_file(place):
                    files[place] = digest((self.path / place).read_bytes())
        return files


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

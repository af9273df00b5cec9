"""Running the user's anonymizer over recordings, and knowing when its earlier output holds."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from dalt_eval.base.audio import find_audio, read_audio
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.base.files import write_text
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.systems.program import CODE_SUFFIXES, Program

OWN_FOLDER = ".dalt-command"
SPOT_CHECKS = 3
HOPELESS_AFTER = 20  # failures before any success
TAIL_BYTES, TAIL_LINES = 1_000, 5
MAX_SECONDS = 3_600
OTHER_INPUTS = "The earlier output was of other inputs, so could not be checked, and was replaced."


@dataclass(frozen=True)
class CommandOutcome[Key]:
    outputs: dict[Key, Path]
    failures: dict[Key, str]  # the exit status and the end of the error output
    reused: int  # how many of the outputs are from an earlier run
    note: str = ""  # for the user: why earlier output was kept or made anew


class _Record(BaseModel, frozen=True):
    """What made a folder's outputs."""

    version: Literal[1] = 1
    command: tuple[str, ...]
    parts: dict[str, str]
    is_finished: bool = False


class _Failure(Exception):
    """The program made no audio of one input."""


def run_command[Key](
    template: str,
    inputs: Mapping[Key, Path],
    output_folder: Path,
    *,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> CommandOutcome[Key]:
    """Run a command line with `{input}` and `{output}` on each input that lacks a valid output."""
    program = Program.parse(template)
    names = _output_names(inputs.values(), output_folder)
    with _claimed(output_folder):
        job = _Job(program, names, output_folder)
        kept, note = ([], "") if overwrite else job.reusable()
        failures = job.complete(kept, progress)
    done = {key: path for key, path in inputs.items() if path not in failures}
    return CommandOutcome(
        outputs={key: output_folder / names[path] for key, path in done.items()},
        failures={key: failures[path] for key, path in inputs.items() if path in failures},
        reused=sum(map(set(kept).__contains__, done.values())),
        note=note,
    )


class _Job:
    """An output counts once it has a receipt, which holds the digests of its input and itself."""

    def __init__(self, program: Program, names: dict[Path, Path], folder: Path) -> None:
        self.program, self.names, self.folder = program, names, folder
        self.record = _Record(command=program.words, parts=program.parts())
        self.record_path = folder / OWN_FOLDER / "record.json"
        self.receipts = folder / OWN_FOLDER / "receipts"
        self.drafts = folder / OWN_FOLDER / "drafts"
        shutil.rmtree(self.drafts, ignore_errors=True)  # what a killed run left
        self.drafts.mkdir(exist_ok=True)

    def reusable(self) -> tuple[list[Path], str]:
        """The inputs whose outputs are those of today's program, and what to tell the user."""
        if not self.record_path.exists():
            return [], ""
        try:
            earlier = _Record.model_validate_json(self.record_path.read_bytes())
        except ValidationError as error:
            raise DaltError(
                f"{self.record_path} is damaged, or from a newer version. --overwrite starts anew."
            ) from error
        if earlier.command != self.record.command:
            return [], "Ran the command on every file, since the command line has changed."
        if changed := _changed(earlier.parts, self.record.parts):
            return [], f"Ran the command on every file, since {changed[0]} has changed."
        kept = [source for source in self.names if self._has_receipt(source)]
        return self._spot_check(kept, earlier.is_finished) if kept else ([], OTHER_INPUTS)

    def complete(self, kept: list[Path], progress: Progress) -> dict[Path, str]:
        """Run on all other inputs. A program that never succeeds destroys no earlier output."""
        failures, has_begun = {}, False
        remaining = sorted(self.names.keys() - set(kept))
        advance = progress("Running the command", len(remaining))
        for source in remaining:
            target = self.folder / self.names[source]
            try:
                with self._made(source) as (draft, receipt):
                    if not has_begun:
                        self._begin(kept)
                        has_begun = True
                    target.parent.mkdir(parents=True, exist_ok=True)
                    draft.replace(target)
                    write_text(self._receipt_path(source), receipt)
            except _Failure as failure:
                failures[source] = str(failure)
                if len(failures) == HOPELESS_AFTER and not (has_begun or kept):
                    raise DaltError(
                        f"The command failed on each of the first {HOPELESS_AFTER} files. The last:"
                        f"\n  {shlex.join(self.program.arguments(source, target))}\n  {failure}"
                    ) from None
            advance(1)
        changed = _changed(self.record.parts, self.program.parts())
        if edited := [path for path in changed if Path(path).suffix.lower() in CODE_SUFFIXES]:
            shutil.rmtree(self.receipts, ignore_errors=True)
            raise DaltError(f"{edited[0]} changed during the run, which mixes two systems. Rerun.")
        if (has_begun or kept) and not failures:
            finished = self.record.model_copy(update={"is_finished": True})
            write_text(self.record_path, finished.model_dump_json())
        return failures

    def _spot_check(self, kept: list[Path], was_finished: bool) -> tuple[list[Path], str]:
        """A change may hide in an installed package or the environment, so try the program."""
        for source in dict.fromkeys(kept[n * len(kept) // SPOT_CHECKS] for n in range(SPOT_CHECKS)):
            fresh = self._fresh_receipt(source)
            if fresh == self._receipt_path(source).read_text():
                continue
            if fresh and not was_finished and fresh != self._fresh_receipt(source):
                return kept, (
                    f"Resumed after {counted(len(kept), 'file')}, as the command's files are the "
                    "same. Its random output allows no spot check; --overwrite starts anew."
                )
            return [], (
                f"Ran the command on every file, since it now gives other audio for {source.name}. "
                f"To test this output again, use --audio-folder {self.folder} without --command."
            )
        return kept, f"Kept {counted(len(kept), 'earlier output')}, after a spot check."

    def _begin(self, kept: list[Path]) -> None:
        """Remove stale output, so that the folder never holds two systems."""
        if kept:
            stale = [self.folder / self.names[path] for path in self.names.keys() - set(kept)]
        else:
            if self.receipts.exists():
                shutil.rmtree(self.receipts)
            stale = list(self.folder.rglob("*.wav"))
        for path in stale:
            if not path.is_relative_to(self.drafts):
                path.unlink(missing_ok=True)
        write_text(self.record_path, self.record.model_dump_json())

    @contextmanager
    def _made(self, source: Path) -> Iterator[tuple[Path, str]]:
        """Run the program, and yield its output, still in a folder of its own, and the receipt."""
        with tempfile.TemporaryDirectory(dir=self.drafts, ignore_cleanup_errors=True) as folder:
            draft = Path(folder, self.names[source].name)
            source_digest = _audio_digest(source, "the input is not usable")
            said = _call(self.program.arguments(source, draft))
            digest = _audio_digest(draft, "exit status 0, but no usable output", said)
            yield draft, f"{source_digest} {digest}"

    def _fresh_receipt(self, source: Path) -> str | None:
        try:
            with self._made(source) as (_, receipt):
                return receipt
        except _Failure:
            return None

    def _has_receipt(self, source: Path) -> bool:
        try:
            digests = [_audio_digest(path) for path in (source, self.folder / self.names[source])]
            return self._receipt_path(source).read_text().split() == digests
        except (_Failure, FileNotFoundError):
            return False

    def _receipt_path(self, source: Path) -> Path:
        return self.receipts / self.names[source].with_suffix(".txt")


def _output_names(sources: Iterable[Path], folder: Path) -> dict[Path, Path]:
    """Each input's path below the inputs' common folder, ending in .wav."""
    absolute = {path: Path(os.path.normpath(path.absolute())) for path in sources}
    if not absolute:
        return {}
    if inside := [path for path in absolute if path.resolve().is_relative_to(folder.resolve())]:
        raise DaltError(f"The input {inside[0]} is within the output {folder}. Use another --name.")
    root = os.path.commonpath([path.parent for path in absolute.values()])
    names = {path: full.relative_to(root).with_suffix(".wav") for path, full in absolute.items()}
    uses = Counter(names.values())
    if clashes := [str(path) for path, name in names.items() if uses[name] > 1]:
        raise DaltError(listing("These inputs would share an output", clashes, "Keep one of each."))
    return names


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    own = folder / OWN_FOLDER
    if not own.is_dir() and find_audio(folder):
        raise DaltError(f"{folder} holds audio that --command did not make. Use another --name.")
    own.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(own / "lock").acquire(blocking=False)
    except Timeout as error:
        raise DaltError(
            f"Another run is writing to {folder}. Wait, or use another --name."
        ) from error
    with lock:
        yield


def _call(arguments: list[str]) -> str:
    """Run without a shell, and return the last lines of the error output, or else of the other."""
    # Files, not pipes: a talkative program costs no memory, and a stray child holds up nothing.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        try:
            ended = subprocess.run(arguments, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
        except OSError as error:
            raise DaltError(
                f"Cannot start {arguments[0]}: {error.strerror}. If a script, check its #! line."
            ) from error
        said = _tail(errors) or _tail(out)
    if status := ended.returncode:
        cause = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
        raise _Failure(cause + said)
    return said


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
    lines = file.read().decode(errors="replace").strip().splitlines()[-TAIL_LINES:]
    return "".join(f"\n      {line}" for line in lines)


def _audio_digest(path: Path, fault: str = "", said: str = "") -> str:
    """Of the samples, since headers may hold the time of writing."""
    try:
        return read_audio(path, level_dbfs=None, max_seconds=MAX_SECONDS).digest
    except DaltError as error:
        raise _Failure(f"{fault} ({str(error).removeprefix(f'{path}: ')}){said}") from error


def _changed(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return sorted({path for path, _ in before.items() ^ after.items()})

"""A user's program as the system: on each recording, on their folder, or on each word's text."""

import os
import re
import shlex
import shutil
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dalt_backends.spelling import in_carrier
from dalt_eval.base.audio import find_audio
from dalt_eval.base.choices import Missing
from dalt_eval.base.decoding import AudioFault, decode
from dalt_eval.base.errors import DaltError, Problems, counted, listing
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.systems.audio_folder import AudioFolder, claimed, record_path
from dalt_eval.systems.program import CallFailed, Program, call
from dalt_eval.trials.design import recording_keys
from dalt_eval.trials.matching import Recording, match
from dalt_eval.trials.material import Material, require_inputs

HOPELESS_AFTER = 20  # failures before any success
MAX_SECONDS = 3_600
GO_ON = "To go on, run it again with --reuse-audio, which keeps the output of finished calls."


@dataclass(frozen=True)
class Command:
    program: Program
    folder: Path  # gets the output
    missing: Missing = Missing.STOP
    reuse_audio: bool = False
    jobs: int = 1
    timeout: float | None = None  # seconds, for one call
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        if self.jobs < 1 or (self.timeout is not None and not self.timeout > 0):
            raise DaltError("--jobs must be 1 or more, and --timeout above 0.")
        if self.jobs > 1 and self.program.takes == "input_dir":
            raise DaltError("With {input_dir} the program runs once. Leave out --jobs.")

    def __call__(self, material: Material) -> Material:
        """The material with the program's output for its recordings."""
        sources = _texts(material) if self.program.takes == "text" else self._files(material)
        names = _output_names(sources.values(), self.folder)
        outputs, failures, n_kept = self.run({names[source]: source for source in sources.values()})
        kept = f"Kept {counted(n_kept, 'recording')} that the command made earlier."
        notes = [kept] if n_kept else []
        if failures:
            headline = f"The command failed on {len(failures):,} of {len(names):,} files"
            causes = [f"{name}: {why}" for name, why in failures.items()]
            if not outputs:
                raise DaltError(listing(headline, causes[:3], "Correct it."))
            if self.missing == Missing.STOP:
                advice = "Correct it, or count these against it: `--missing chance --reuse-audio`."
                raise DaltError(listing(headline, causes, advice))
            notes.append(listing(headline, causes))
        made = {key: outputs[names[s]] for key, s in sources.items() if names[s] in outputs}
        return replace(
            material,
            recordings={key: Recording(str(path), path) for key, path in made.items()},
            source=str(self.folder.resolve()),
            notes=(*material.notes, *notes),
            command=self.program.line,
        )

    def run(self, inputs: Mapping[str, Path | str]) -> tuple[dict[str, Path], dict[str, str], int]:
        """By the output's name, the files and the failures; and how many files were kept."""
        with claimed(self.folder):
            folder = AudioFolder(self.folder, self.program.words, inputs, self.reuse_audio)
            n_kept, before = len(folder.outputs), self.program.named_files()
            left = {name: inputs[name] for name in sorted(inputs.keys() - folder.outputs.keys())}
            make = self._all_at_once if self.program.takes == "input_dir" else self._one_by_one
            try:
                failures = make(left, folder) if left else {}
            finally:
                if changed := sorted(dict(before.items() - self.program.named_files().items())):
                    record_path(self.folder).unlink(missing_ok=True)
        if changed:
            raise DaltError(
                f"{changed[0]} changed during the run, which mixes two systems. Run it again. "
                "If the program itself writes that file, end its name in .log."
            )
        return folder.outputs, failures, n_kept

    def _one_by_one(self, inputs: Mapping[str, Path | str], folder: AudioFolder) -> dict[str, str]:
        advance = self.progress(f"Making {self.folder.name}", len(inputs))
        failures, stop, keeping = {}, threading.Event(), threading.Lock()

        def make(name: str) -> CallFailed | None:
            with folder.draft() as scratch:
                draft = scratch / f"{Path(name).name}.wav"
                try:
                    said = self._call(inputs[name], draft, name, stop)
                    _check_output(draft, said)
                except CallFailed as failure:
                    return failure
                with keeping:
                    folder.keep(name, draft)
            return None

        pool = ThreadPoolExecutor(self.jobs)
        try:
            for name, failure in zip(inputs, pool.map(make, inputs), strict=True):
                if failure:
                    failures[name] = str(failure)
                if len(failures) == HOPELESS_AFTER and not folder.outputs:
                    line = self.program.arguments(inputs[name], self.folder / f"{name}.wav")
                    raise DaltError(
                        f"The command failed on each of the first {HOPELESS_AFTER} files. The last:"
                        f"\n  {shlex.join(line)}\n  {failure}"
                    )
                advance(1)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
        return failures

    def _all_at_once(self, inputs: Mapping[str, Path | str], folder: AudioFolder) -> dict[str, str]:
        """The program gets copies, so it can harm no original."""
        self.progress.note(f"Running the command on {counted(len(inputs), 'recording')}.")
        with folder.draft() as given, folder.spared(self.progress) as made:
            for name, source in inputs.items():
                (given / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, given / f"{name}{Path(source).suffix}")
            try:
                said = self._call(given, made, "the folder", threading.Event())
            except CallFailed as failure:
                raise DaltError(f"The command failed: {failure}") from None
            names, problems = dict(zip(recording_keys([*inputs]), inputs, strict=True)), Problems()
            found = match(names, [Recording(str(p), p) for p in find_audio(made)], problems)
            problems.raise_any()
            for key, output in found.items():
                folder.keep(names[key], Path(output.label))
        return {
            name: f"no output has its name{said}" for name in inputs if name not in folder.outputs
        }

    def _call(self, source: Path | str, target: Path, name: str, stop: threading.Event) -> str:
        on_slow = partial(_say_slow, self.progress, name)
        return call(self.program.arguments(source, target), self.timeout, stop, on_slow)

    def _files(self, material: Material) -> dict[str, Path | str]:
        require_inputs(material, self.missing)
        if material.is_in_memory or any(audio.segment for audio in material.recordings.values()):
            raise DaltError("--command takes whole files, not arrays or Kaldi segments.")
        return {key: Path(audio.label) for key, audio in material.recordings.items()}


def _say_slow(progress: Progress, name: str, state: str) -> None:
    progress.note(f"The command is still on {name}, after {state}")


def _texts(material: Material) -> dict[str, Path | str]:
    trials = material.design.trials[["recording", "carrier", "target"]].to_numpy()
    texts = {key: in_carrier(carrier, word, material.language) for key, carrier, word in trials}
    if unfit := [text for text in texts.values() if not re.fullmatch(r"\w[\w '’-]*", text)]:
        raise DaltError(f"{unfit[0]!r} is no plain word, so it is given to no program. Correct it.")
    return {**texts}


def _output_names(sources: Iterable[Path | str], folder: Path) -> dict[Path | str, str]:
    """A file's path below the inputs' common folder, without its suffix; or the text."""
    sources = list(sources)
    absolute = {p: Path(os.path.normpath(p.absolute())) for p in sources if isinstance(p, Path)}
    if not absolute:
        return {text: str(text).replace(" ", "_") for text in sources}
    if inside := [path for path in absolute if path.resolve().is_relative_to(folder.resolve())]:
        raise DaltError(f"The input {inside[0]} is within the output {folder}. Use another --name.")
    root = os.path.commonpath([path.parent for path in absolute.values()])
    names: dict[Path | str, str] = {
        p: full.relative_to(root).with_suffix("").as_posix() for p, full in absolute.items()
    }
    uses = Counter(names.values())
    if clashes := [str(path) for path, name in names.items() if uses[name] > 1]:
        raise DaltError(listing("These inputs would share an output", clashes, "Keep one of each."))
    return names


def _check_output(path: Path, said: str) -> None:
    try:
        decode(path, MAX_SECONDS)
    except AudioFault as error:
        raise CallFailed(f"exit status 0, but no usable output ({error.fault}){said}") from error

"""Running a user's program: on each recording, on their folder, or on each word's text."""

import os
import re
import shlex
import shutil
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import soundfile

from dalt_backends.contract import capitalised
from dalt_backends.spelling import in_carrier
from dalt_eval.base.audio import find_audio
from dalt_eval.base.choices import Missing
from dalt_eval.base.decoding import AudioFault
from dalt_eval.base.errors import DaltError, Problems, counted, listing
from dalt_eval.base.names import bare_name
from dalt_eval.base.progress import Progress, no_progress
from dalt_eval.systems.audio_folder import AudioFolder, digest
from dalt_eval.systems.outputs import (
    HOPELESS_AFTER,
    compare_with_inputs,
    judge_failures,
    talkers_of,
)
from dalt_eval.systems.program import CallFailed, Program, call
from dalt_eval.trials.clips import read_waveform, read_waveforms
from dalt_eval.trials.design import recording_keys
from dalt_eval.trials.matching import Recording, match
from dalt_eval.trials.material import SYNTHESIS_CARRIER, Material


class _Input(NamedTuple):
    """What the program is given for one output."""

    source: Recording | str
    talker: str = ""


@dataclass(frozen=True)
class Command:
    """A program, and how it is run. With no program, each output is a copy of its input."""

    program: Program | None
    missing: Missing = Missing.STOP
    reuse_audio: bool = False
    jobs: int = 1
    # The longest time for one call of the program, in seconds.
    timeout: float | None = None
    progress: Progress = no_progress

    def stage(self, material: Material, path: Path) -> tuple[Material, AudioFolder]:
        """Make the audio for the folder at `path`, which is not changed until `swap_in`.

        Return the material with the recordings that it will have then, and the folder.
        """
        if any(recording.segment for recording in material.recordings.values()):
            material = _with_segments_cut_out(material)
        name_of, inputs = self._inputs(material, path)
        folder = AudioFolder(
            path,
            self.program.words if self.program else (),
            {name: _input_digest(given) for name, given in inputs.items()},
            self.reuse_audio,
        )
        notes = []
        if n_kept := len(folder.staged.keys() & inputs.keys()):
            notes.append(f"Kept {counted(n_kept, 'recording')} that the command made earlier.")
        left = {name: inputs[name] for name in sorted(inputs.keys() - folder.staged.keys())}
        if self.program is None:
            failures = _copy_inputs(left, folder)
        elif self.program.takes == "input_dir":
            failures = self._run_on_folders(self.program, left, folder)
        else:
            failures = self._run_on_each(self.program, left, folder)
        advice = "`--missing chance --reuse-audio`"
        notes += judge_failures("command", failures, len(inputs), self.missing, advice)
        folder.check_room()

        staged, final = {}, {}
        for key, name in name_of.items():
            if file := folder.staged.get(name):
                place = path / f"{name}{file.suffix}"
                staged[key] = Recording(place.name, file)
                final[key] = Recording(str(place), place)
        made = replace(
            material,
            recordings=final,
            source=str(path.resolve()),
            notes=(*material.notes, *notes),
            command=self.program.line if self.program else "",
        )
        if self.program and self.program.takes != "text":
            made = compare_with_inputs(made, material.recordings, staged)
        return made, folder

    def _inputs(self, material: Material, path: Path) -> tuple[dict[str, str], dict[str, _Input]]:
        """The name of each recording's output, and the input of each name."""
        if self.program and self.program.takes == "text":
            texts = _texts(material)
            name_of = {
                key: word.replace(" ", "_") for key, word in material.design.filenames.items()
            }
            return name_of, {name_of[key]: _Input(text) for key, text in texts.items()}
        name_of = _output_names(material, path)
        talkers = talkers_of(material) if self.program and self.program.takes_talker else {}
        inputs = {
            name_of[key]: _Input(recording, talkers.get(key, ""))
            for key, recording in material.recordings.items()
        }
        return name_of, inputs

    def _run_on_each(
        self, program: Program, inputs: Mapping[str, _Input], folder: AudioFolder
    ) -> dict[str, str]:
        """Call the program once for each input, and return why each call failed that did."""
        advance = self.progress(f"Making {folder.path.name}", len(inputs))
        failures, lines, stop = {}, {}, threading.Event()

        def make(name: str) -> CallFailed | None:
            source, talker = inputs[name]
            with folder.scratch() as scratch:
                given = source if isinstance(source, str) else _copy(source, scratch / "in" / name)
                output = scratch / f"{Path(name).name}.wav"
                lines[name] = program.arguments(given, output, talker)
                try:
                    said = self._call(lines[name], name, stop)
                    _check_output(output, said)
                except CallFailed as failure:
                    return failure
                folder.stage(name, output)
            return None

        pool = ThreadPoolExecutor(self.jobs)
        try:
            calls = {name: pool.submit(make, name) for name in inputs}
            for name, pending in calls.items():
                # Wait in short steps. A Ctrl-C that the system hands to another thread would not
                # end one long wait.
                while not pending.done():
                    wait([pending], timeout=0.1)
                if failure := pending.result():
                    failures[name] = str(failure)
                if len(failures) == HOPELESS_AFTER and not folder.staged:
                    raise DaltError(
                        f"The command failed on each of the first {HOPELESS_AFTER} files. The last:"
                        f"\n  {shlex.join(lines[name])}\n  {failure}"
                    )
                advance(1)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
        return failures

    def _run_on_folders(
        self, program: Program, inputs: Mapping[str, _Input], folder: AudioFolder
    ) -> dict[str, str]:
        """Call the program on one folder of all the inputs, or with {talker} on one a talker."""
        by_talker: dict[str, dict[str, Recording]] = defaultdict(dict)
        for name, (source, talker) in inputs.items():
            assert isinstance(source, Recording)
            by_talker[talker][name] = source
        failures: dict[str, str] = {}
        for talker, recordings in by_talker.items():
            self.progress.note(f"Running the command on {counted(len(recordings), 'recording')}.")
            made = folder.lasting_scratch()
            try:
                failures |= self._run_on_folder(program, recordings, talker, made, folder)
            except DaltError as error:
                n_left = len(find_audio(made))
                if not n_left:
                    raise
                left = f"Until the next run, {made} has {counted(n_left, 'unused recording')}."
                raise DaltError(f"{error}\n{left}") from error
        return failures

    def _run_on_folder(
        self,
        program: Program,
        recordings: Mapping[str, Recording],
        talker: str,
        made: Path,
        folder: AudioFolder,
    ) -> dict[str, str]:
        with folder.scratch() as given:
            for name, recording in recordings.items():
                _copy(recording, given / name)
            try:
                arguments = program.arguments(given, made, talker)
                said = self._call(arguments, "the folder", threading.Event())
            except CallFailed as failure:
                raise DaltError(f"The command failed: {failure}") from None
            names = dict(zip(recording_keys(list(recordings)), recordings, strict=True))
            problems = Problems()
            outputs = match(names, [Recording(str(p), p) for p in find_audio(made)], problems)
            problems.raise_any()
            failures = {}
            for key, name in names.items():
                try:
                    if key not in outputs:
                        raise CallFailed(f"no output has its name{said}")
                    _check_output(Path(outputs[key].label), said)
                    folder.stage(name, Path(outputs[key].label))
                except CallFailed as failure:
                    failures[name] = str(failure)
        return failures

    def _call(self, arguments: list[str], name: str, stop: threading.Event) -> str:
        def say_it_is_slow(state: str) -> None:
            self.progress.note(f"The command is still on {name}, after {state}")

        return call(arguments, self.timeout, stop, say_it_is_slow)


def _with_segments_cut_out(material: Material) -> Material:
    """Read Kaldi segments into memory together, so that each long file is decoded only once."""
    waveforms = read_waveforms(material.recordings)
    cut = {key: Recording(old.name, waveforms[key]) for key, old in material.recordings.items()}
    return replace(material, recordings=cut)


def _copy_inputs(inputs: Mapping[str, _Input], folder: AudioFolder) -> dict[str, str]:
    with folder.scratch() as scratch:
        for name, (source, _) in inputs.items():
            assert isinstance(source, Recording)
            folder.stage(name, _copy(source, scratch / name))
    return {}


def _copy(recording: Recording, stem: Path) -> Path:
    """Copy a recording for the program, so that it cannot harm the original. Add the suffix."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    if recording.is_whole_file:
        original = Path(recording.label)
        return Path(shutil.copyfile(original, f"{stem}{original.suffix}"))
    frames, rate = read_waveform(recording)
    soundfile.write(f"{stem}.wav", frames, rate, "PCM_16")
    return Path(f"{stem}.wav")


def _input_digest(given: _Input) -> str:
    if isinstance(given.source, str):
        content = given.source.encode()
    elif given.source.is_whole_file:
        content = Path(given.source.label).read_bytes()
    else:
        frames, rate = read_waveform(given.source)
        content = frames.tobytes() + str(rate).encode()
    return digest(content + given.talker.encode())


def _check_output(path: Path, said: str) -> None:
    try:
        read_waveform(Recording(path.name, path))
    except AudioFault as error:
        raise CallFailed(f"exit status 0, but no usable output ({error.fault}){said}") from error


def _texts(material: Material) -> dict[str, str]:
    """What a synthesizer is to say for each recording."""
    texts = {}
    for key, carrier, word in material.design.trials[["recording", "carrier", "target"]].to_numpy():
        if not re.fullmatch(r"\w[\w '’-]*", word):
            raise DaltError(f"{word!r} is no plain word, so it is given to no program. Correct it.")
        text = in_carrier(carrier, word, material.language)
        texts[key] = f"{capitalised(text)}." if carrier == SYNTHESIS_CARRIER else text
    return texts


def _output_names(material: Material, folder: Path) -> dict[str, str]:
    """Name each recording's output as its input file is named below the inputs' common folder.

    Arrays and Kaldi segments have no file of their own, and are named as in the design.
    """
    trials = material.design.trials.drop_duplicates("recording").set_index("recording")
    trials = trials.loc[list(material.recordings)]
    files = {
        key: Path(os.path.normpath(path)) for key, path in trials["input_path"].items() if path
    }
    _refuse_inputs_within(folder, files.values())
    if len(set(files.values())) == len(trials):
        root = os.path.commonpath([file.parent for file in files.values()])
        names = {key: f.relative_to(root).with_suffix("").as_posix() for key, f in files.items()}
    else:
        plain = trials["filename"].map(bare_name).str.replace(r"[^\w+-]+", "_", regex=True)
        names = plain.to_dict()
    uses = Counter(name.casefold() for name in names.values())
    clashes = [material.recordings[key].name for key, n in names.items() if uses[n.casefold()] > 1]
    if clashes:
        raise DaltError(listing("These inputs would share an output", clashes, "Keep one of each."))
    return names


def _refuse_inputs_within(folder: Path, inputs: Iterable[Path]) -> None:
    real_folder = folder.resolve()
    for path in inputs:
        if path.resolve().is_relative_to(real_folder):
            raise DaltError(f"The input {path} is within the output {folder}. Use another --name.")

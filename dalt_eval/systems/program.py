"""A user's command line, and one call of it."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from dalt_eval.base.errors import DaltError

FORMS = (("input", "output"), ("input_dir", "output_dir"), ("text", "output"))
PLACEHOLDER = re.compile(r"\{(input|output|input_dir|output_dir|text)\}")
SHELL_OPERATOR = re.compile(r"[|;&]+|\d?[<>]+(&\d|\{\w+\})?")
THROUGH_A_SHELL = """For a pipeline, write: sh -c 'first "$1" | second "$2"' _ {input} {output}"""
TAIL_BYTES, TAIL_LINES = 1_000, 5
SLOW_SECONDS = 15  # a call is named after this long, and then at every doubling


class CallFailed(Exception):
    """The program made no audio. Says how it ended, and its last output."""


@dataclass(frozen=True)
class Program:
    line: str
    words: tuple[str, ...]
    takes: str  # input, input_dir or text

    @classmethod
    def parse(cls, template: str) -> Self:
        try:
            words = [os.path.expanduser(word) for word in shlex.split(template)]  # noqa: PTH111
        except ValueError as error:
            raise DaltError(f"Cannot split the command {template!r}: {error}.") from error
        named = set(PLACEHOLDER.findall(" ".join(words[1:])))
        form = max(FORMS, key=lambda form: len(named.intersection(form)))
        if named != set(form):
            lacking = " and ".join(f"{{{name}}}" for name in form if name not in named)
            raise DaltError(
                f"The command {template!r} {f'lacks {lacking}' if lacking else 'mixes two forms'}. "
                "It takes {input} {output}, {input_dir} {output_dir}, or {text} {output}."
            )
        for word in words:
            if SHELL_OPERATOR.fullmatch(word):
                raise DaltError(f"No shell runs the command, so {word} fails. {THROUGH_A_SHELL}")
            if (found := PLACEHOLDER.search(word)) and re.search(r"\s", word):
                raise DaltError(
                    f"In {word!r}, {found[0]} could be run as code. Give it as an argument of its "
                    f"own. {THROUGH_A_SHELL}"
                )
        if not shutil.which(words[0]):
            raise DaltError(
                f"{words[0]!r} is no executable file here or on the PATH. "
                "Begin with its interpreter, as in 'python anonymize.py {input} {output}'."
            )
        return cls(template, tuple(words), form[0])

    def arguments(self, source: Path | str, target: Path) -> list[str]:
        """The paths are absolute, so that none can be taken for an option."""
        given = str(source.absolute()) if isinstance(source, Path) else source

        def fill(found: re.Match[str]) -> str:
            return given if found[1] == self.takes else str(target.absolute())

        return [PLACEHOLDER.sub(fill, word) for word in self.words]

    def named_files(self) -> dict[str, tuple[int, int]]:
        """The size and time of each file on the command line, but for logs."""
        values = {value for word in self.words[1:] for value in (word, word.partition("=")[2])}
        values.add(shutil.which(self.words[0]) or "")
        # Path.is_file raises on a word too long for a name, such as the code after `python -c`.
        files = {v: Path(v).stat() for v in filter(os.path.isfile, values) if v[-4:] != ".log"}
        return {name: (status.st_size, status.st_mtime_ns) for name, status in files.items()}


def call(
    arguments: list[str],
    timeout: float | None,
    stop: threading.Event,
    on_slow: Callable[[str], None],
) -> str:
    """Run without a shell, and return the last lines of the error output, or else of the other."""
    # Files, not pipes: a talkative program costs no memory, and a stray child holds up nothing.
    with (
        tempfile.TemporaryFile("a+b") as out,
        tempfile.TemporaryFile("a+b") as errors,
        ThreadPoolExecutor(1) as waiter,
        _started(arguments, out, errors) as process,
    ):
        ended, started = waiter.submit(process.wait), time.monotonic()
        doublings = (SLOW_SECONDS * 2**n for n in itertools.count())
        next_word = next(doublings)
        while wait([ended], timeout=0.1).not_done:
            seconds = time.monotonic() - started
            if stop.is_set() or (timeout and seconds > timeout):
                raise CallFailed(f"stopped after {seconds:.0f} s{_tail(errors) or _tail(out)}")
            if seconds > next_word:
                on_slow(f"{seconds:.0f} s{_tail(errors) or _tail(out)}")
                next_word = next(doublings)
        said = _tail(errors) or _tail(out)
    if status := ended.result():
        cause = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
        raise CallFailed(cause + said)
    return said


@contextmanager
def _started(arguments: list[str], out: IO[bytes], errors: IO[bytes]) -> Iterator[subprocess.Popen]:
    """The program and all that it starts end with this block, or with us, however we end."""
    with _process_group() as group:
        try:
            process = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, process_group=group
            )
        except OSError as error:
            raise DaltError(
                f"Cannot start {arguments[0]}: {error.strerror}. If a script, check its #! line."
            ) from error
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _process_group() -> Iterator[int | None]:
    """Its leader kills it when its input closes, which the system does even if we are killed."""
    if os.name != "posix":
        yield None
        return
    leader = ["/bin/sh", "-c", "trap '' TERM INT HUP; read line; kill -KILL 0"]
    with subprocess.Popen(leader, stdin=subprocess.PIPE, process_group=0) as process:
        yield process.pid


def _tail(file: IO[bytes]) -> str:
    """A program may print any bytes, and the cut may fall within a character."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
    lines = file.read().decode(errors="replace").strip().splitlines()[-TAIL_LINES:]
    return "".join(f"\n      {line}" for line in lines)

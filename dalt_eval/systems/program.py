"""A user's command line, and one call of it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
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
BUILT_IN_NAMES = {"talker", *(name for form in FORMS for name in form)}
# A placeholder is {name}. The shell's ${NAME} is none, and {{name}} gives a literal {name}.
PLACEHOLDER = re.compile(r"\{(?P<literal>\{[^\W\d][\w-]*\})\}|(?<!\$)\{(?P<name>[^\W\d][\w-]*)\}")
SHELL_OPERATOR = re.compile(r"[|;&]+|\d?[<>]+(&\d|\{\w+\})?")
THROUGH_A_SHELL = """For a pipeline, write: sh -c 'first "$1" | second "$2"' _ {input} {output}"""
TAIL_BYTES, TAIL_LINES = 1_000, 5  # how much of a program's output a message quotes
SLOW_SECONDS = 15  # a call that is still running is named after this long, and at every doubling


class CallFailed(Exception):
    """A call of the program made no audio. The text says how it ended, and its last output."""


@dataclass(frozen=True)
class Program:
    """A command line with placeholders, split into its words."""

    line: str
    words: tuple[str, ...]
    # The placeholder that the program reads from: input, input_dir or text.
    takes: str

    @classmethod
    def parse(cls, line: str) -> Self:
        words = [os.path.expanduser(word) for word in _split(line)]  # noqa: PTH111
        named = placeholders(" ".join(words[1:]))
        if unfilled := sorted(placeholders(line) - BUILT_IN_NAMES):
            name = unfilled[0]
            raise DaltError(
                f"Nothing fills {{{name}}} in the command. Write its value there, or give "
                f"`--sweep {name}=...`. If the program is to get the braces, write {{{{{name}}}}}."
            )
        form = max(FORMS, key=lambda form: len(named.intersection(form)))
        if named - {"talker"} != set(form):
            lacking = " and ".join(f"{{{name}}}" for name in form if name not in named)
            raise DaltError(
                f"The command {line!r} {f'lacks {lacking}' if lacking else 'mixes two forms'}. "
                "It takes {input} {output}, {input_dir} {output_dir}, or {text} {output}."
            )
        if {"text", "talker"} <= named:
            raise DaltError("A command with {text} reads no recording, so it has no {talker}.")
        for word in words:
            if SHELL_OPERATOR.fullmatch(word):
                raise DaltError(f"No shell runs the command, so {word} fails. {THROUGH_A_SHELL}")
            if placeholders(word) and re.search(r"\s", word):
                raise DaltError(
                    f"In {word!r}, {{{min(placeholders(word))}}} could be run as code. Give it as "
                    f"an argument of its own. {THROUGH_A_SHELL}"
                )
        if not shutil.which(words[0]):
            raise DaltError(
                f"{words[0]!r} is no executable file here or on the PATH. "
                "Begin with its interpreter, as in 'python anonymize.py {input} {output}'."
            )
        return cls(line, tuple(words), form[0])

    @property
    def takes_talker(self) -> bool:
        return "talker" in placeholders(self.line)

    def arguments(self, source: Path | str, target: Path, talker: str) -> list[str]:
        """The words of one call. Paths are absolute, so that none can be taken for an option."""
        given = str(source.absolute()) if isinstance(source, Path) else source
        output = str(target.absolute())
        values = {self.takes: given, "output": output, "output_dir": output, "talker": talker}
        return [
            PLACEHOLDER.sub(lambda found: found["literal"] or values[found["name"]], word)
            for word in self.words
        ]


def placeholders(text: str) -> set[str]:
    return {found["name"] for found in PLACEHOLDER.finditer(text) if found["name"]}


def filled(line: str, name: str, value: str) -> str:
    """A command line with a value in the place of one of its placeholders."""
    return PLACEHOLDER.sub(lambda found: value if found["name"] == name else found[0], line)


def _split(line: str) -> list[str]:
    """Split as a shell does, except that on Windows a backslash is part of a path."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    if sys.platform == "win32":
        words.escape = ""
    try:
        return list(words)
    except ValueError as error:
        raise DaltError(f"Cannot split the command {line!r}: {error}.") from error


def call(
    arguments: list[str],
    timeout: float | None,
    stop: threading.Event,
    on_slow: Callable[[str], None],
) -> str:
    """Run a program without a shell, and return the last lines that it printed."""
    # The output goes to files. A pipe would fill our memory, or be held open by a stray child.
    with (
        tempfile.TemporaryFile("a+b") as out,
        tempfile.TemporaryFile("a+b") as errors,
        ThreadPoolExecutor(1) as waiter,
        _started(arguments, out, errors) as process,
    ):
        ended, started = waiter.submit(process.wait), time.monotonic()
        next_notice_seconds = SLOW_SECONDS
        while wait([ended], timeout=0.1).not_done:
            seconds = time.monotonic() - started
            if stop.is_set() or (timeout and seconds > timeout):
                raise CallFailed(f"stopped after {seconds:.0f} s{_tail(errors) or _tail(out)}")
            if seconds > next_notice_seconds:
                on_slow(f"{seconds:.0f} s{_tail(errors) or _tail(out)}")
                next_notice_seconds *= 2
        said = _tail(errors) or _tail(out)
    if status := ended.result():
        cause = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
        raise CallFailed(cause + said)
    return said


@contextmanager
def _started(arguments: list[str], out: IO[bytes], errors: IO[bytes]) -> Iterator[subprocess.Popen]:
    """Start a program. It and its children are killed when the block ends, or when we die."""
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
    """A process group whose leader kills it as soon as the leader's input closes.

    The system closes that input even when our own process is killed outright.
    """
    if os.name != "posix":
        yield None
        return
    leader = ["/bin/sh", "-c", "trap '' TERM INT HUP; read line; kill -KILL 0"]
    with subprocess.Popen(leader, stdin=subprocess.PIPE, process_group=0) as process:
        yield process.pid


def _tail(file: IO[bytes]) -> str:
    """The last lines of a program's output, indented. Bytes that are no text are replaced."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
    lines = file.read().decode(errors="replace").strip().splitlines()[-TAIL_LINES:]
    return "".join(f"\n      {line}" for line in lines)

"""A user's command line, and the files that decide what it does."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dalt_eval.base.errors import DaltError

PLACEHOLDER = re.compile(r"\{(input|output)\}")
SHELL_OPERATOR = re.compile(r"[|;&]+|\d?[<>]+(&\d|\{\w+\})?")
THROUGH_A_SHELL = """For a pipeline, write: sh -c 'first "$1" | second "$2"' _ {input} {output}"""
CODE_SUFFIXES = frozenset({".py", ".sh", ".m", ".r", ".jl", ".pl", ".js", ".praat"})
TEXT_SUFFIXES = CODE_SUFFIXES | {".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".conf"}
PART_SUFFIXES = TEXT_SUFFIXES | {".pt", ".pth", ".ckpt", ".safetensors", ".onnx", ".bin", ".npz"}
MAX_READ_BYTES = 2**20  # a larger file is known by its size and time


@dataclass(frozen=True)
class Program:
    words: tuple[str, ...]

    @classmethod
    def parse(cls, template: str) -> Self:
        try:
            words = [os.path.expanduser(word) for word in shlex.split(template)]  # noqa: PTH111
        except ValueError as error:
            raise DaltError(f"Cannot split the command {template!r}: {error}.") from error
        if set(PLACEHOLDER.findall(" ".join(words[1:]))) != {"input", "output"}:
            raise DaltError(
                f"The command {template!r} must name both files: 'program {{input}} {{output}}'."
            )
        for word in words:
            if SHELL_OPERATOR.fullmatch(word):
                raise DaltError(f"No shell runs the command, so {word} fails. {THROUGH_A_SHELL}")
            if PLACEHOLDER.search(word) and re.search(r"\s", word):
                raise DaltError(
                    f"In {word!r} a file name could be run as code. Give {{input}} and {{output}} "
                    f"as arguments of their own. {THROUGH_A_SHELL}"
                )
        if not shutil.which(words[0]):
            raise DaltError(
                f"{words[0]!r} is no executable file here or on the PATH. "
                "Begin with its interpreter, as in 'python anonymize.py {input} {output}'."
            )
        return cls(tuple(words))

    def arguments(self, source: Path, target: Path) -> list[str]:
        """The paths are absolute, so that none can be taken for an option."""
        paths = {"input": str(source.absolute()), "output": str(target.absolute())}
        return [PLACEHOLDER.sub(lambda found: paths[found[1]], word) for word in self.words]

    def parts(self) -> dict[str, str]:
        """A digest, by path, of each file that the command line names or leads to."""
        values = {value for word in self.words[1:] for value in (word, word.partition("=")[2])}
        # Path.exists raises on a word too long for a name, such as the code after `python -c`.
        named = {Path(value).absolute() for value in values if os.path.exists(value)}  # noqa: PTH110
        executable = Path(shutil.which(self.words[0]) or self.words[0]).absolute()
        files = {path for path in named if path.is_file() and path.suffix != ".log"}
        files |= {
            path
            for folder in filter(Path.is_dir, named)
            for path in folder.glob("*")
            if path.suffix.lower() in PART_SUFFIXES and path.is_file()
        }
        found = _with_mentioned(files | {executable}, self.words)
        return {str(path): _digest(path) for path in sorted(found)}


def _with_mentioned(files: set[Path], command: Sequence[str]) -> set[Path]:
    """Add the code, settings and weights near these files whose names they hold, and so on.

    A name is how every language reaches a module or a package, so this needs to know none.
    """
    names = {"__init__", "__main__", "src"} | _names(" ".join(command))
    searched = ["", *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    folders = {Path(folder).absolute() for folder in searched} | {path.parent for path in files}
    read = set[Path]()
    while True:
        for path in files - read:
            with path.open("rb") as file:
                start = file.read(MAX_READ_BYTES)
            if path.suffix.lower() in TEXT_SUFFIXES or start.startswith(b"#!"):
                names |= _names(start.decode(errors="replace"))
        read = set(files)
        nearby = (path for folder in folders for path in folder.glob("[!.]*"))
        mentioned = [path for path in nearby if _names(path.stem) <= names]
        packages = {path.resolve() for path in mentioned if path.is_dir()}
        files = files | {p for p in mentioned if p.suffix.lower() in PART_SUFFIXES and p.is_file()}
        if files == read and packages <= folders:
            return files
        folders |= packages


def _names(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _digest(path: Path) -> str:
    status = path.stat()
    if status.st_size > MAX_READ_BYTES:
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    return hashlib.sha256(path.read_bytes()).hexdigest()

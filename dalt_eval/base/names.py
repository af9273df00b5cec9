"""What a file's name says about the recording in it."""

import re
import unicodedata
from collections.abc import Iterator

from dalt_eval.base.errors import DaltError

# Files in the last three formats have no header, and are found only to be reported as unreadable.
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc"}
    | {".au", ".snd", ".caf", ".w64", ".rf64", ".sph", ".nist", ".wv", ".ape", ".mp2"}
    | {".m4a", ".m4b", ".mp4", ".aac", ".webm", ".weba", ".mka", ".wma", ".amr", ".3gp", ".ac3"}
    | {".spx", ".mov", ".mkv"}
    | {
        ".pcm",
        ".raw",
        ".gsm",
    }
)
ID_LENGTH = 32
HEX_RUN = re.compile(f"[0-9a-f]{{{ID_LENGTH},}}")


def check_unicode(name: object) -> None:
    """Refuse a name that is no valid Unicode, since it would end up in stores, tables and pages."""
    try:
        str(name).encode()
    except UnicodeEncodeError:
        raise DaltError(f"The name {str(name)!r} is not valid Unicode. Rename it.") from None


def bare_name(name: str) -> str:
    """A name or path without its audio suffix, in Unicode's NFC form and with forward slashes."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in AUDIO_SUFFIXES else name


def plain_name(name: str) -> str:
    """A name or path as it is compared: without its audio suffix, and in lower case."""
    return bare_name(name).casefold()


def base_name(name: str) -> str:
    """A file's name without its folders and audio suffix, in lower case."""
    return plain_name(name).rpartition("/")[2]


def ends_with(path: str, ending: str) -> bool:
    """Whether a path ends in these folders and this name, whatever the suffixes."""
    return f"/{plain_name(path)}".endswith(f"/{plain_name(ending)}")


def split_at_id(name: str) -> tuple[str, str | None]:
    """The part of a file's name before its 32-hex id, and that id if it has one."""
    base = base_name(name)
    run = HEX_RUN.search(base)
    return (base[: run.start()], run[0][:ID_LENGTH]) if run else (base, None)


def possible_ids(name: str) -> Iterator[str]:
    """Every run of 32 hex digits in a name. There may be several, if a prefix is hex digits too."""
    for run in HEX_RUN.findall(base_name(name)):
        for start in range(len(run) - ID_LENGTH + 1):
            yield run[start : start + ID_LENGTH]

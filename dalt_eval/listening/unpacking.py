"""The text of a file that a listener sent back, or of each file in it if it is a zip or a mail."""

import email
import email.policy
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import webencodings

from dalt_eval.base.errors import DaltError

MAX_BYTES = 2**26  # the limit for one file, together with all that is unpacked from it
TOO_LARGE = f"holds over {MAX_BYTES >> 20} MB. Give the answers in a smaller file."
ZIP_START = b"PK\x03\x04"
OFFICE_SUFFIXES = (".docx", ".xlsx", ".odt", ".ods")  # zips whose parts make up one document


@dataclass(frozen=True)
class ReturnedFile:
    name: str  # the path; for a file in a zip or a mail, that path and then the file's own name
    text: str = ""
    problem: str = ""  # why the file could not be read, worded to follow its name
    is_container: bool = False  # other files were unpacked from it


def unpack(path: Path) -> Iterator[ReturnedFile]:
    """Yield the file at `path`, or else every file in it, however deeply it is packed."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        yield ReturnedFile(str(path), problem=f"cannot be read: {error.strerror}.")
        return
    bytes_left = MAX_BYTES - len(content)
    if bytes_left < 0:
        yield ReturnedFile(str(path), problem=TOO_LARGE)
        return
    waiting = [(str(path), content)]
    while waiting:
        name, content = waiting.pop()
        try:
            text, members = _open(name, content, bytes_left)
        except DaltError as error:
            yield ReturnedFile(name, problem=str(error))
            continue
        bytes_left -= sum(len(member) for _, member in members)
        waiting += [(f"{name}/{member_name}", member) for member_name, member in reversed(members)]
        yield ReturnedFile(name, text, is_container=bool(members))


def _open(name: str, content: bytes, max_bytes: int) -> tuple[str, list[tuple[str, bytes]]]:
    """A file's own text, and the name and content of each file that is packed in it."""
    if content.startswith(ZIP_START):
        members = _unzip(content, max_bytes)
        if name.lower().endswith(OFFICE_SUFFIXES):
            return "\n".join(_decode(part) for _, part in members), []
        return "", members
    if name.lower().endswith(".eml"):
        return _open_mail(content)
    return _decode(content), []


def _unzip(content: bytes, max_bytes: int) -> list[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            if sum(entry.file_size for entry in entries) <= max_bytes:
                return [(entry.filename, archive.read(entry)) for entry in entries]
    except Exception as error:  # zipfile passes on the errors of each of its decompressors
        raise DaltError(
            "is a zip that is damaged or needs a password. Unpack it, and give its files."
        ) from error
    raise DaltError(TOO_LARGE)


def _open_mail(content: bytes) -> tuple[str, list[tuple[str, bytes]]]:
    """A mail's text and its attachments, including those of any mail that it forwards."""
    texts, attachments = [], []
    for part in email.message_from_bytes(content, policy=email.policy.default).walk():
        payload = part.get_payload(decode=True)
        if not isinstance(payload, bytes):
            continue
        if filename := part.get_filename():
            attachments.append((filename, payload))
        else:
            texts.append(_decode(payload))
    return "\n".join(texts), attachments


def _decode(content: bytes) -> str:
    """Decode UTF-8 or UTF-16. Other bytes, as in a mail's signature, do not spoil a code."""
    return str(webencodings.decode(content, "utf-8", errors="replace")[0])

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

# The size limit applies to one returned file together with all that is unpacked from it.
MAX_BYTES = 2**26
TOO_LARGE = f"holds over {MAX_BYTES >> 20} MB. Give the answers in a smaller file."
ZIP_START = b"PK\x03\x04"
# An office document is a zip whose parts are read together, as one text.
OFFICE_SUFFIXES = (".docx", ".xlsx", ".odt", ".ods")


@dataclass(frozen=True)
class ReturnedFile:
    # A file's name is its path. A file in a zip or a mail has its own name added to that path.
    name: str
    text: str = ""
    # The problem says why the file could not be read, in words that follow the file's name.
    problem: str = ""
    # A container is a zip or a mail from which other files were unpacked.
    is_container: bool = False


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
    except Exception as error:
        # zipfile passes on the errors of each of its decompressors, so any exception may occur.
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
    """Decode UTF-8 or UTF-16 text, replacing any invalid bytes.

    Stray bytes in a mail's signature then do not spoil the listener's answers in the mail.
    """
    return str(webencodings.decode(content, "utf-8", errors="replace")[0])

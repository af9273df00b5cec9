"""The answer code: a listener's answers as one short line, to paste where no file can be sent.

`templates/code.js` writes it as `DALT2-` and these bytes in base 32, with numbers big-endian:

    8  the page's id
    4  when the listener finished, in seconds since 1970
    2  the seconds spent on all trials
    2  the number of answers
    2  the length of the participant's id
    .  one bit for each answer, highest first: 1 for the word on the right
    .  the participant's id, in UTF-8
    4  the CRC-32 of all the bytes before it

The code states its own length, so it can be read whatever text follows it.
"""

import base64
import math
import re
import struct
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from dalt_eval.base.errors import DaltError
from dalt_eval.listening.formats import RESPONSE_VERSION

# A word processor may turn the hyphen in a listener's answer code ("DALT2-...") into another dash.
CODE_START = re.compile(r"DALT([0-9]{1,3})[-\u2010-\u2015]", re.IGNORECASE)
HEADER = struct.Struct(">8sIHHH")
CHECKSUM = struct.Struct(">I")
# A listener's answer code is read from at most 20,000 characters of text. A usual code has under
# 130.
MAX_CHARACTERS = 20_000
DAMAGED = "holds an answer code that is cut short or changed. Ask the listener to copy it again."


@dataclass(frozen=True)
class AnswerCode:
    page: str
    participant: str
    finished: datetime
    seconds: int
    # Each answer's side is 0 if the listener chose the word on the left, and 1 for the right.
    sides: tuple[int, ...]


def read_code(start: re.Match[str]) -> AnswerCode:
    """Read a listener's answer code, the one line of text that holds all their answers.

    `start` is a match of `CODE_START`. What mail puts into a code is ignored: spaces, line breaks,
    a reply's `>` and HTML tags.
    """
    if int(start[1]) > RESPONSE_VERSION:
        raise DaltError("holds an answer code from a newer dalt-eval. Upgrade to read it.")
    text = start.string[start.end() : start.end() + MAX_CHARACTERS]
    digits = re.sub(r"<[^<>]*>|[^A-Za-z0-9]", "", text)
    page, finished, seconds, n_answers, id_length = HEADER.unpack(_decode(digits, HEADER.size))
    answers_end = HEADER.size + math.ceil(n_answers / 8)
    id_end = answers_end + id_length
    content = _decode(digits, id_end + CHECKSUM.size)
    if CHECKSUM.pack(zlib.crc32(content[:id_end])) != content[id_end:]:
        raise DaltError(DAMAGED)
    bits = np.unpackbits(np.frombuffer(content[HEADER.size : answers_end], np.uint8))
    return AnswerCode(
        page=page.hex(),
        participant=content[answers_end:id_end].decode(errors="replace"),
        finished=datetime.fromtimestamp(finished, UTC),
        seconds=seconds,
        sides=tuple(bits[:n_answers].tolist()),
    )


def _decode(digits: str, n_bytes: int) -> bytes:
    """Decode the first `n_bytes` bytes of a text in base 32."""
    n_digits = math.ceil(n_bytes * 8 / 5)
    if len(digits) < n_digits:
        raise DaltError(DAMAGED)
    padding = "=" * (-n_digits % 8)
    try:
        return base64.b32decode(digits[:n_digits] + padding, casefold=True)
    except ValueError as error:
        raise DaltError(DAMAGED) from error

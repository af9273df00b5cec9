"""Finding listeners' answers in the files that they sent back, and checking them against the key.

A file that cannot be used never stops the others. It is named, with the reason.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import note_input
from dalt_eval.listening.codes import CODE_START, read_code
from dalt_eval.listening.formats import (
    RESPONSE_FORMAT,
    RESPONSE_VERSION,
    Key,
    ListenerChoice,
    Response,
    Slot,
)
from dalt_eval.listening.unpacking import ReturnedFile, unpack

JSON_START = re.compile(r'\{(?=[^{}]*"' + RESPONSE_FORMAT + '")')
# The pattern matches the spaces between JSON values, including the no-break spaces and a reply's
# `>` that mail adds.
JSON_LAYOUT = re.compile(r"(?<=[\n:,\[{])[\s>]+")
MAX_JSON_CHARACTERS = 2**21
NO_ANSWERS = "holds no listener's answers."
CHANGED = (
    "holds answers that are cut short or changed. "
    "Ask the listener to open the page and save them again."
)


@dataclass(frozen=True)
class Submission:
    """One listener's answers to one page of the test."""

    file: str
    # Listeners are numbered like their pages, from 1.
    listener: int
    participant: str
    # The time of finishing is cut to whole seconds, which is all that a one-line answer code keeps.
    finished: datetime
    seconds: float
    words: tuple[str, ...]
    # The choices hold each trial's replays and time. They are empty if the listener sent only a
    # one-line answer code.
    choices: tuple[ListenerChoice, ...] = ()


def read_submissions(paths: Iterable[Path], key: Key) -> tuple[list[Submission], list[str]]:
    """Read listeners' answers from files, and explain each file that could not be used."""
    submissions, problems = [], []
    for path in paths:
        for file in unpack(path):
            found, faults = _search(file, key)
            submissions += found
            problems += [f"{file.name} {fault}" for fault in faults]
            # Protect the listeners' files from being overwritten. A file without answers, such as
            # an earlier table of scores, may be replaced.
            if faults != [NO_ANSWERS]:
                note_input(path)
    return submissions, problems


def holds_answers(path: Path) -> bool:
    """Whether a file holds a listener's answers to any listening test."""
    return any(
        RESPONSE_FORMAT in file.text or CODE_START.search(file.text) for file in unpack(path)
    )


def _search(file: ReturnedFile, key: Key) -> tuple[list[Submission], list[str]]:
    """Find the listeners' answers in one file, and list the file's faults.

    Answers that a mail quotes twice are returned once.
    """
    if file.problem:
        return [], [file.problem]
    found, faults = [], []
    for document in _json_documents(file.text):
        try:
            found.append(_from_json(document, file.name, key))
        except DaltError as error:
            faults.append(str(error))
    for start in CODE_START.finditer(file.text):
        try:
            found.append(_from_code(start, file.name, key))
        except DaltError as error:
            line = file.text.count("\n", 0, start.start()) + 1
            faults.append(f"(line {line}) {error}")
    if not (found or faults or file.is_container):
        faults.append(NO_ANSWERS)
    return list(dict.fromkeys(found)), list(dict.fromkeys(faults))


def _json_documents(text: str) -> list[dict[str, Any]]:
    """Find listeners' JSON responses in a text, which may be one or have them pasted in.

    A damaged response is returned as {}.
    """
    whole = _parse_json(text.lstrip())
    if whole.get("format") == RESPONSE_FORMAT and text.count(RESPONSE_FORMAT) == 1:
        return [whole]
    starts = [match.start() for match in JSON_START.finditer(text)]
    pasted = [text[start : start + MAX_JSON_CHARACTERS] for start in starts]
    return [_parse_json(JSON_LAYOUT.sub("", piece)) for piece in pasted]


def _parse_json(text: str) -> dict[str, Any]:
    """The JSON object with which a text begins, or {} if there is none."""
    try:
        document, _ = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _from_json(document: dict[str, Any], file: str, key: Key) -> Submission:
    version = document.get("version")
    if isinstance(version, int) and version > RESPONSE_VERSION:
        raise DaltError("is from a newer dalt-eval. Upgrade to read it.")
    try:
        response = Response.model_validate(document)
    except ValidationError as error:
        raise DaltError(CHANGED) from error
    listener, slots = _find_page(key, response.page, len(response.choices))
    words = tuple(choice.word for choice in response.choices)
    if any(word not in slot.words for word, slot in zip(words, slots, strict=True)):
        raise DaltError(CHANGED)
    return Submission(
        file=file,
        listener=listener,
        participant=response.participant,
        finished=response.finished.replace(microsecond=0),
        seconds=sum(choice.seconds for choice in response.choices),
        words=words,
        choices=response.choices,
    )


def _from_code(start: re.Match[str], file: str, key: Key) -> Submission:
    code = read_code(start)
    listener, slots = _find_page(key, code.page, len(code.sides))
    return Submission(
        file=file,
        listener=listener,
        participant=code.participant,
        finished=code.finished,
        seconds=code.seconds,
        words=tuple(slot.words[side] for side, slot in zip(code.sides, slots, strict=True)),
    )


def _find_page(key: Key, page_id: str, n_answers: int) -> tuple[int, list[Slot]]:
    """Find the page that a listener answered, and return its number and its trials."""
    for number, page in enumerate(key.pages, start=1):
        if page.id == page_id:
            if len(page.answered_slots) != n_answers:
                raise DaltError(CHANGED)
            return number, page.answered_slots
    raise DaltError("answers another test. To score it, give that test's folder.")

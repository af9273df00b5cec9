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
# The spaces between JSON's values, to which mail adds no-break spaces and a reply's `>`.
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
    listener: int  # the page's number, from 1
    participant: str
    finished: datetime  # to the whole second, which is all that an answer code keeps
    seconds: float
    words: tuple[str, ...]
    choices: tuple[ListenerChoice, ...] = ()  # with replays and times, which an answer code lacks


def read_submissions(paths: Iterable[Path], key: Key) -> tuple[list[Submission], list[str]]:
    """All the answers that the files hold, and a sentence for each file that could not be used."""
    submissions, problems = [], []
    for path in paths:
        for file in unpack(path):
            found, faults = _search(file, key)
            submissions += found
            problems += [f"{file.name} {fault}" for fault in faults]
            if faults != [NO_ANSWERS]:  # an earlier table of scores in the folder may be replaced
                note_input(path)
    return submissions, problems


def holds_answers(path: Path) -> bool:
    """Whether a file holds a saved response or an answer code, of any test."""
    return any(
        RESPONSE_FORMAT in file.text or CODE_START.search(file.text) for file in unpack(path)
    )


def _search(file: ReturnedFile, key: Key) -> tuple[list[Submission], list[str]]:
    """The answers in one file, and what is wrong with it. A mail may quote the same ones twice."""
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
    """The saved file that a text is, or those that were pasted into it; {} for a damaged one."""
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
    """The number of the page that was answered, and the slots that its answers belong to."""
    for number, page in enumerate(key.pages, start=1):
        if page.id == page_id:
            if len(page.answered_slots) != n_answers:
                raise DaltError(CHANGED)
            return number, page.answered_slots
    raise DaltError("answers another test. To score it, give that test's folder.")

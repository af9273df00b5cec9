"""The two stored formats: a test's key, and the file that a listener sends back.

The names of the fields are those in the files, so none is ever renamed within a version.
"""

from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from dalt_eval.base.records import Record, read_record

KEY_FILE = "key.json"
MAX_KEY_BYTES = 2**29
MAX_RESPONSE_BYTES = 2**21


class Role(StrEnum):
    VOLUME = "volume"
    PRACTICE = "practice"
    TEST = "test"
    GOLDEN = "golden"  # a clear word, which looks like any other trial
    TRAP = "trap"  # no sound: the page says which word to choose


class Slot(Record):
    """A trial at its place in one listener's page."""

    role: Role = Role.TEST
    system: str
    recording: str
    talker: str
    feature: str
    location: str
    target: str
    alternative: str
    is_target_left: bool = True
    is_lost: bool = False  # the system gave no sound: it is not played, and counts as chance

    @property
    def words(self) -> list[str]:
        """From left to right."""
        return [self.target, self.alternative][:: 1 if self.is_target_left else -1]

    @property
    def pair(self) -> str:
        return "/".join(sorted(self.words))

    @property
    def is_heard(self) -> bool:
        return self.role != Role.TRAP and not self.is_lost

    @property
    def is_answered(self) -> bool:
        return self.role != Role.VOLUME and not self.is_lost


class Page(Record):
    id: str  # a digest of the test's id, the page's trials and their audio
    slots: tuple[Slot, ...]


class System(Record):
    name: str
    asr_score: float
    asr_low: float | None
    asr_high: float | None
    signature: str


class Key(Record):
    """All that the pages hide. Listener n has the nth page."""

    format: Literal["dalt-listening-key"] = "dalt-listening-key"
    version: int = Field(default=1, ge=1, le=1)
    id: str
    systems: tuple[System, ...] = Field(min_length=1)
    warnings: tuple[str, ...] = ()  # where the systems were not tested alike
    pages: tuple[Page, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """A system that was renamed in one place only would lose its answers."""
        played = {slot.system for page in self.pages for slot in page.slots}
        if sorted(played) != sorted(system.name for system in self.systems):
            raise ValueError(f"`systems` must name those of the pages: {', '.join(sorted(played))}")
        return self


class Choice(Record):
    word: str
    replays: int = Field(ge=0, lt=2**31)
    seconds: float = Field(ge=0)  # from the trial's start


class Response(Record):
    """Written by test.js. It has a choice for each slot that `is_answered`, in their order."""

    format: Literal["dalt-listening-response"]
    version: int = Field(ge=1, le=1)
    page: str
    finished: AwareDatetime
    choices: tuple[Choice, ...]


def read_key(path: Path) -> Key:
    advice = "Give the folder that `dalt listening-test make` wrote."
    return read_record(path, Key, "listening test's key", advice, MAX_KEY_BYTES)


def read_response(path: Path) -> Response:
    advice = "Give the .json file that the page saves at the end, unchanged."
    return read_record(path, Response, "listener's file", advice, MAX_RESPONSE_BYTES)

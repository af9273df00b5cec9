"""The two stored formats: a test's key, and the file that a listener sends back.

A record's field names are those in the JSON files, so renaming one needs a new format version.
"""

from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from dalt_eval.base.records import Record, read_record

KEY_FILE = "key.json"
RATINGS_FILE = "ratings.csv"
# The listeners' pages have a folder of their own, so that it can be published without the key to
# the right answers.
PAGES_FOLDER = "pages"
MAX_KEY_BYTES = 2**29
RESPONSE_FORMAT = "dalt-listening-response"
# Version 2 of a listener's response adds the participant's id and the one-line answer code.
RESPONSE_VERSION = 2


class Role(StrEnum):
    """The purpose of a trial in a listening test. Only `TEST` trials are scored."""

    VOLUME = "volume"
    PRACTICE = "practice"
    TEST = "test"
    # A golden trial is an attention check: a clear word that looks like any other trial.
    GOLDEN = "golden"
    # A trap is an attention check without sound: the page says which word to choose.
    TRAP = "trap"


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
    # A trial is lost if the system gave no sound. A lost trial is not played, and scores chance.
    is_lost: bool = False

    @property
    def words(self) -> list[str]:
        """The two words on the buttons, from left to right."""
        if self.is_target_left:
            return [self.target, self.alternative]
        return [self.alternative, self.target]

    @property
    def pair(self) -> str:
        return "/".join(sorted(self.words))

    @property
    def is_heard(self) -> bool:
        """Whether the listener's page plays a recording in the trial."""
        return self.role != Role.TRAP and not self.is_lost

    @property
    def is_answered(self) -> bool:
        """Whether the trial asks the listener to choose a word."""
        return self.role != Role.VOLUME and not self.is_lost


class ListenerPage(Record):
    """The trials of one listener, in the order in which they are presented."""

    # A page's id is a hash of the test's id, the page's trials and their audio.
    id: str
    slots: tuple[Slot, ...]

    @property
    def answered_slots(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.is_answered]


class SystemScore(Record):
    """A system of the listening test, with the score that the ASR models gave it."""

    name: str
    asr_score: float
    asr_low: float | None
    asr_high: float | None
    signature: str


class Key(Record):
    """A listening test's key: the systems and right answers, which listeners' pages lack.

    Listener n has the nth page.
    """

    format: Literal["dalt-listening-key"] = "dalt-listening-key"
    version: int = Field(default=1, ge=1, le=1)
    id: str
    systems: tuple[SystemScore, ...] = Field(min_length=1)
    # The warnings say in which ways the systems were not tested alike.
    warnings: tuple[str, ...] = ()
    pages: tuple[ListenerPage, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """Refuse a listening test's key whose list of systems differs from those of its trials.

        A system that was renamed in only one of the two places would lose its answers.
        """
        played = {slot.system for page in self.pages for slot in page.slots}
        if sorted(played) != sorted(system.name for system in self.systems):
            raise ValueError(f"`systems` must name those of the pages: {', '.join(sorted(played))}")
        return self


class ListenerChoice(Record):
    """A listener's answer in one trial."""

    word: str
    replays: int = Field(ge=0, lt=2**31)
    # An answer's time is measured from the start of its trial.
    seconds: float = Field(ge=0)


class Response(Record):
    """The file that a listener sends back, with their answer to each trial in order."""

    format: Literal["dalt-listening-response"]
    version: int = Field(ge=1, le=RESPONSE_VERSION)
    page: str
    # The participant is a crowd platform's id for the listener, taken from the page's address.
    participant: str = ""
    finished: AwareDatetime
    choices: tuple[ListenerChoice, ...]


def read_key(path: Path) -> Key:
    advice = "Give the folder that `dalt listening-test make` wrote."
    return read_record(path, Key, "listening test's key", advice, MAX_KEY_BYTES)

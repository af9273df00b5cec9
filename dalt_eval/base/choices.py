"""The settings that take one of a few values, in any letter case.

This module imports nothing heavy, because `--help` needs it.
"""

from enum import StrEnum
from typing import Self

from dalt_eval.base.errors import DaltError

# Other ways in which tables write "female" and "male".
GENDERS = {"f": "female", "woman": "female", "m": "male", "man": "male"}


class UnknownChoice(DaltError, ValueError):
    """A value that a setting does not take. It is a ValueError too, as enums expect."""


class _Choice(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self:
        for choice in cls:
            if choice.lower() == str(value).lower():
                return choice
        raise UnknownChoice(
            f"{value!r} is no {cls.__name__.lower()}. Choose from {', '.join(cls)}."
        )


class Metric(_Choice):
    """How the answers of a group become one score."""

    HARD_VOTING = "HARD_VOTING"
    SOFT_VOTING = "SOFT_VOTING"
    LOG_LIKELIHOOD_RATIO = "LOG_LIKELIHOOD_RATIO"


class Scoring(_Choice):
    """How a model's log-probabilities become an answer."""

    PUBLISHED = "published"
    POSTERIOR = "posterior"
    ACOUSTIC = "acoustic"


class Missing(_Choice):
    """What becomes of a trial whose file is missing or unreadable."""

    STOP = "stop"
    CHANCE = "chance"
    SKIP = "skip"


class CarrierPhrase(_Choice):
    """Whether other words were spoken before each target."""

    WITH = "with"
    WITHOUT = "without"
    BOTH = "both"


class Level(_Choice):
    """How finely trials are grouped. A mapping has a regression for each level."""

    ALL = "all"
    TEST_TYPE = "test_type"
    FEATURE = "feature"

    @property
    def columns(self) -> list[str]:
        """The columns to group by, to get the points of this level's regression."""
        return ["condition"] if self == Level.ALL else ["condition", self.value]


class Dtype(_Choice):
    AUTO = "auto"
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"


class Visits(_Choice):
    """Which recordings of a voice get one rating together."""

    FILE = "file"
    FOLDER = "folder"

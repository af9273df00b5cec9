"""The enumerated settings. Imports nothing heavy, since `--help` needs them."""

from enum import StrEnum


class Metric(StrEnum):
    """How the answers of a group become one score."""

    HARD_VOTING = "HARD_VOTING"
    SOFT_VOTING = "SOFT_VOTING"
    LOG_LIKELIHOOD_RATIO = "LOG_LIKELIHOOD_RATIO"


class Scoring(StrEnum):
    """How a model's log-probabilities become an answer."""

    PUBLISHED = "published"
    POSTERIOR = "posterior"


class Missing(StrEnum):
    """What becomes of a trial whose file is missing or unreadable."""

    STOP = "stop"
    CHANCE = "chance"
    SKIP = "skip"


class CarrierPhrase(StrEnum):
    """Whether other words were spoken before each target."""

    WITH = "with"
    WITHOUT = "without"
    BOTH = "both"


class Dtype(StrEnum):
    AUTO = "auto"
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"

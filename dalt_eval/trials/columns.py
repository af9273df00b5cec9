"""The columns of a table of trials. Stores hold them under these names, so none is ever renamed."""

from enum import StrEnum

# A design's table gives these, as text.
REQUIRED = ("filename", "target", "alternative", "feature", "location")
OPTIONAL = {  # with the headers that they may have; "" where unknown
    "talker": ("speaker_id", "talker", "speaker"),
    "gender": ("gender",),
    "target_consonant": ("target_consonant_sampa",),
    "alternative_consonant": ("alternative_consonant_sampa",),
}
# A `Design` adds `recording`: the file's 32-hex id, or else its plain name. A trial is a recording
# and an alternative. A `Material` adds each trial's `carrier`, and the study's items also have
# `condition` and `hash`.

# Reading the recordings adds these. The values are those of a recording that gave no audio.
HEARD = {
    "file_path": "",
    "status": "missing",
    "audio_digest": "",
    "source_rate": 0,
    "start_s": float("nan"),  # where only a segment of the file counts
    "end_s": float("nan"),
    "snr_db": float("nan"),
}
# What makes two runs be of the same audio.
SAME_AUDIO = ["recording", "target", "alternative", "status", "audio_digest"]


class Status(StrEnum):
    OK = "ok"
    SILENT = "silent"  # or empty: the system's failure, which always counts as chance
    MISSING = "missing"
    UNREADABLE = "unreadable"


ABSENT = (Status.MISSING, Status.UNREADABLE)  # what `--missing` rules on

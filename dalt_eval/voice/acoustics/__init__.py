"""Acoustic descriptors of a voice: samples -> frames and glottal cycles -> one row of values."""

from dalt_eval.voice.acoustics.features import (
    CAPEV_FEATURES,
    FEATURES,
    FEATURES_VERSION,
    GRBAS_FEATURES,
    Measures,
    measure,
)
from dalt_eval.voice.acoustics.frames import FRAME_SECONDS, HOP_SECONDS, Frames, analyse_frames
from dalt_eval.voice.acoustics.recordings import (
    MAX_VOICE_SECONDS,
    feature_table,
    find_recordings,
    read_voice,
)

__all__ = [
    "CAPEV_FEATURES",
    "FEATURES",
    "FEATURES_VERSION",
    "FRAME_SECONDS",
    "GRBAS_FEATURES",
    "HOP_SECONDS",
    "MAX_VOICE_SECONDS",
    "Frames",
    "Measures",
    "analyse_frames",
    "feature_table",
    "find_recordings",
    "measure",
    "read_voice",
]

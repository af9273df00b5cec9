"""Acoustic descriptors of a voice: samples -> frames and glottal cycles -> one row of values."""

from dalt_eval.voice.acoustics.features import CAPEV_FEATURES, FEATURES, GRBAS_FEATURES, measure
from dalt_eval.voice.acoustics.frames import analyse_frames

__all__ = ["CAPEV_FEATURES", "FEATURES", "GRBAS_FEATURES", "analyse_frames", "measure"]

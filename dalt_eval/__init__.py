"""Intelligibility of anonymized speech by forced-choice ASR, and clinical voice quality.

The Python interface is `dalt_eval.api`.
"""

__version__ = "0.3.0"

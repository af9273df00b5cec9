"""What programs and functions have in common: their talkers, their failures and their mistakes."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dalt_eval.base.choices import Missing
from dalt_eval.base.errors import DaltError, listing
from dalt_eval.trials.clips import read_waveform
from dalt_eval.trials.matching import Recording
from dalt_eval.trials.material import Material

HOPELESS_AFTER = 20  # a system that fails this often before its first success is stopped
# An output within one 16-bit step of its input counts as identical to it.
STEP = 2**-15
# Lengths that are off by less than this factor do not suggest a wrong sample rate. The closest
# usual rates, 22,050 and 24,000 Hz, differ by 1.09.
LEAST_WRONG_RATE = 1.05
FACTOR_TOLERANCE = 0.02
NEARLY_ALL = 0.9
N_NAMED = 3


def talkers_of(material: Material) -> dict[str, str]:
    """The talker of each recording, for a system that takes it."""
    trials = material.design.trials
    talkers = dict(zip(trials["recording"], trials["talker"], strict=True))
    for key in material.recordings:
        if not talkers[key]:
            raise DaltError(
                f"The system takes a talker, but {material.design.label} gives none for "
                f"{material.design.filenames[key]}. Give a --design with a column `speaker_id`."
            )
        if not re.fullmatch(r"\w[\w ./+-]*", talkers[key]):
            raise DaltError(
                f"The talker {talkers[key]!r} of {material.design.label} is no plain name. "
                "Begin it with a letter or a digit, and use no signs but . / + - and _"
            )
    return talkers


def judge_failures(
    system: str, failures: Mapping[str, str], n_inputs: int, missing: Missing, way_on: str
) -> list[str]:
    """Stop the run for a system's failures, or return a note on them if `missing` allows them."""
    if not failures:
        return []
    headline = f"The {system} failed on {len(failures):,} of {n_inputs:,} recordings"
    causes = [f"{name}: {cause}" for name, cause in failures.items()]
    if len(failures) == n_inputs:
        raise DaltError(listing(headline, causes[:N_NAMED], "Correct it."))
    if missing == Missing.STOP:
        advice = f"Correct it, or count these against it: {way_on}."
        raise DaltError(listing(headline, causes, advice))
    return [listing(headline, causes)]


def compare_with_inputs(
    material: Material, inputs: Mapping[str, Recording], outputs: Mapping[str, Recording]
) -> Material:
    """Add notes on outputs that equal their inputs, or whose lengths are all off alike."""
    identical, lengths = [], []
    for key, output in outputs.items():
        try:
            before, rate_before = read_waveform(inputs[key])
            after, rate_after = read_waveform(output)
        except DaltError:
            # An input that we cannot decode, although the program can, is not compared.
            continue
        is_alike = rate_before == rate_after and before.shape == after.shape
        if is_alike and before.any() and np.abs(before - after).max() <= STEP:
            identical.append(output.name)
        if len(before) and len(after):
            lengths.append((len(before) / rate_before, len(after) / rate_after, rate_after))

    notes, check_lengths = list(material.notes), material.check_lengths
    if identical:
        named = ", ".join(sorted(identical)[:N_NAMED])
        notes.append(
            f"Check the system: {len(identical):,} of {len(outputs):,} outputs are identical to "
            f"their input, such as {named}. Did it pass them through unchanged?"
        )
    if lengths:
        seconds_before, seconds_after, rates = np.array(lengths).T
        if factor := _common_factor(seconds_before, seconds_after):
            rate, check_lengths = np.median(rates), False
            notes.append(
                f"Check the system: its outputs last {factor:.2f} times as long as their inputs. "
                f"Is their sample rate really {rate:,.0f} Hz, or is it {rate * factor:,.0f} Hz?"
            )
    return replace(material, notes=tuple(notes), check_lengths=check_lengths)


def _common_factor(before: np.ndarray, after: np.ndarray) -> float | None:
    """The factor by which nearly all lengths changed, if there is one and it is not about 1."""
    factor = float(np.median(after / before))
    if 1 / LEAST_WRONG_RATE < factor < LEAST_WRONG_RATE:
        return None
    misfit = np.abs(after - factor * before)
    # Added silence can look like a wrong sample rate, so check which explains the lengths better.
    misfit_of_padding = np.abs(after - before - np.median(after - before))
    fits = np.mean(misfit < FACTOR_TOLERANCE * after) >= NEARLY_ALL
    return factor if fits and misfit.sum() <= misfit_of_padding.sum() + 1e-6 else None

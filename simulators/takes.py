"""Takes as a clinic makes them, spliced from a recording of a patient and one of a clinician."""

import numpy as np

from dalt_eval.voice.acoustics.tasks import excerpt, spans_of
from dalt_eval.voice.model.hearing import Hearing

RATE = 16_000
PAUSE = np.zeros(RATE // 4, np.float32)
# Each take with two voices, and the one that has the patient's part alone.
ALONE = {
    "4 s of instruction, then all": "alone: all",
    "three prompts in between": "alone: all",
    "10 s of instruction, then a vowel": "alone: a vowel",
    "a vowel to copy, then a vowel": "alone: a vowel",
    "12 s of instruction, then 5 s of sentences": "alone: 5 s of sentences",
}


def takes(patient, clinician):
    """By name. Those that need a task which either lacks are left out."""
    (vowels, speech, starts), (shown, talk, _) = map(_parts, (patient, clinician))
    thirds = np.split(patient, [starts[len(starts) * k // 3] for k in (1, 2)])
    prompts = [talk[2 * k * RATE : 2 * (k + 1) * RATE] for k in range(3)]
    vowel, sentences = vowels[:1] or [[]], speech[: 5 * RATE]
    found = {
        "alone: all": [patient],
        "alone: a vowel": vowel,
        "alone: the vowels": vowels if len(vowels) > 1 else [[]],
        "alone: 5 s of sentences": [sentences],
        "alone: 10 s of sentences, then a vowel": [speech[: 10 * RATE], *vowel],
        "4 s of instruction, then all": [talk[: 4 * RATE], patient],
        "three prompts in between": [x for pair in zip(prompts, thirds, strict=True) for x in pair],
        "10 s of instruction, then a vowel": [talk[: 10 * RATE], *vowel],
        "a vowel to copy, then a vowel": [*(shown[:1] or [[]]), *vowel],
        "12 s of instruction, then 5 s of sentences": [talk[: 12 * RATE], sentences],
    }
    return {
        name: np.concatenate([x for part in parts for x in (PAUSE, part)][1:])
        for name, parts in found.items()
        if all(map(len, parts))
    }


def _parts(samples):
    """Each vowel, all the speech, and the samples at which a sound starts after a pause."""
    hearing = Hearing.of(samples, None)
    vowels, speech = map(spans_of, hearing.tasks)
    starts = [int(start * RATE) for start, _ in spans_of(hearing.both)]
    return [excerpt(samples, [span]) for span in vowels], excerpt(samples, speech), starts

"""Takes as a clinic makes them, spliced from a recording of a patient and one of a clinician."""

from dataclasses import dataclass

import numpy as np

from dalt_eval.voice.acoustics.tasks import MIN_VOWEL_SECONDS, excerpt
from dalt_eval.voice.recordings.segments import OTHER, SENTENCE, VOWEL, Part

RATE = 16_000
MARGIN_S = 0.05  # of the pause on each side of a part that is cut out


@dataclass(frozen=True, eq=False)
class Speaker:
    vowels: list[np.ndarray]
    sentences: dict[str, np.ndarray]  # by their text

    @classmethod
    def of(cls, samples, parts):
        def cut(part):
            return excerpt(samples, [(max(part.start_s - MARGIN_S, 0), part.end_s + MARGIN_S)])

        held = [part for part in parts if part.is_vowel and part.seconds >= MIN_VOWEL_SECONDS]
        sentences = {part.note: cut(part) for part in parts if part.task == SENTENCE}
        return cls([cut(part) for part in held], sentences)

    def tasks(self, *, vowels=True, sentences=True):
        pieces = []
        if vowels:
            pieces += [(VOWEL, vowel) for vowel in self.vowels]
        if sentences:
            pieces += [(SENTENCE, sentence) for sentence in self.sentences.values()]
        return pieces


# Each order gives pieces of (task, samples), in which the clinician's have the task OTHER. `talk`
# is a long stretch of the clinician's speech, from which the prompts are cut.


def prompts_around_a_vowel(patient, clinician, talk, random):
    prompt, thanks = _stretch(talk, 1.5, 6, random), _stretch(talk, 0.4, 3, random)
    return [prompt, (VOWEL, patient.vowels[0]), thanks]


def a_demonstrated_vowel(patient, clinician, talk, random):
    """The patient's vowel follows, and in half of the takes their sentences too."""
    sentences = patient.tasks(vowels=False) if random.random() < 0.5 else []
    return [(OTHER, clinician.vowels[0]), (VOWEL, patient.vowels[0]), *sentences]


def sentences_repeated_after_the_clinician(patient, clinician, talk, random):
    """The clinician says all sentences in half of the takes, and else from one to five of them."""
    shared = [text for text in patient.sentences if text in clinician.sentences]
    n_prompted = len(shared) if random.random() < 0.5 else random.integers(1, 6)
    prompted = random.permutation(shared)[:n_prompted]
    pieces = patient.tasks(sentences=False) if random.random() < 0.5 else []
    for text, sentence in patient.sentences.items():
        if text in prompted:
            pieces.append((OTHER, clinician.sentences[text]))
        pieces.append((SENTENCE, sentence))
    return pieces


def talk_before_the_task(patient, clinician, talk, random):
    """The task is the whole protocol, the sentences or one vowel."""
    tasks = [patient.tasks(), patient.tasks(vowels=False), [(VOWEL, patient.vowels[0])]]
    return [_stretch(talk, 1, 10, random), *tasks[random.integers(len(tasks))]]


ORDERS = (
    prompts_around_a_vowel,
    a_demonstrated_vowel,
    sentences_repeated_after_the_clinician,
    talk_before_the_task,
)


def spliced(pieces, random):
    """The samples, with pauses of 0.15 to 1 s between the pieces, and the pieces' parts."""
    gain = 10 ** (random.uniform(-9, 3) / 20)  # of the clinician, against the patient
    audio, parts, start = [], [], 0
    for task, samples in pieces:
        pause = np.zeros(int(random.uniform(0.15, 1) * RATE), np.float32)
        audio += [np.float32(gain) * samples if task == OTHER else samples, pause]
        parts.append(Part(task, start / RATE, (start + len(samples)) / RATE))
        start += len(samples) + len(pause)
    return np.concatenate(audio), parts


def _stretch(talk, shortest_s, longest_s, random):
    length = min(int(random.uniform(shortest_s, longest_s) * RATE), len(talk))
    start = random.integers(len(talk) - length + 1)
    return OTHER, talk[start : start + length]

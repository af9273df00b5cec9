"""Read the public speech corpora, and find where each of their words starts and ends."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pocketsphinx
import soundfile
import soxr

from dalt_backends import english
from dalt_backends.contract import SAMPLE_RATE

ALIGNER_HOP = SAMPLE_RATE // 100
COMMANDS = ("down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes")
# The confusion corpus has British vowels that the CMU dictionary lacks.
BRITISH_VOWELS = {"AX": "AH", "EA": "EH R", "IA": "IH R", "OH": "AA", "UA": "UH R"}


@dataclass(frozen=True)
class Utterance:
    corpus: str
    talker: str
    path: Path
    text: str
    # The phones are given only for a recording of one word, which needs no alignment.
    phones: str = ""


def utterances(data: Path) -> Iterator[Utterance]:
    """Every recording in the corpora's folders, with its text."""
    with (data / "eccc.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            phones = " ".join(BRITISH_VOWELS.get(phone, phone) for phone in row["arpabet"].split())
            yield Utterance("eccc", row["talker"], data / "eccc" / row["file"], row["word"], phones)

    for part in ("train", "test"):
        names = (data / f"an4/etc/an4_{part}.fileids").read_text("utf-8").split()
        lines = (data / f"an4/etc/an4_{part}.transcription").read_text("utf-8").splitlines()
        for name, line in zip(names, lines, strict=True):
            text = re.sub(r"</?s>|\(.*?\)", "", line)
            yield Utterance("an4", name.split("/")[1], data / f"an4/wav/{name}.wav", text)

    for word in COMMANDS:
        for path in sorted((data / "commands" / word).glob("*.wav")):
            yield Utterance("commands", path.name.partition("_")[0], path, word)

    prompts = {}
    for path in sorted((data / "kathleen").glob("*.wav")):
        prompt = path.stem.rpartition("_")[0]
        # Kathleen read some prompts more than once, and only the first reading is used.
        if prompt not in prompts:
            prompts[prompt] = path.with_suffix(".txt").read_text("utf-8")
            yield Utterance("arctic", "kathleen", path, prompts[prompt])
    for path in sorted((data / "arctic").glob("*/*.wav")):
        if path.stem in prompts:
            yield Utterance("arctic", path.parent.name, path, prompts[path.stem])

    for part in ("test-clean", "train-clean-5"):
        for transcript in sorted((data / part).glob("*/*/*.trans.txt")):
            for line in transcript.read_text("utf-8").splitlines():
                name, _, text = line.partition(" ")
                path = transcript.with_name(f"{name}.flac")
                yield Utterance("librispeech", name.partition("-")[0], path, text)


def read_pcm(path: Path) -> np.ndarray:
    """A recording's first channel as 16-bit samples at SAMPLE_RATE."""
    samples, rate = soundfile.read(path, dtype="int16", always_2d=True)
    return soxr.resample(np.ascontiguousarray(samples[:, 0]), rate, SAMPLE_RATE)


class Aligner:
    """Forced alignment with pocketsphinx, which also picks among a word's pronunciations."""

    def __init__(self) -> None:
        self.decoder = pocketsphinx.Decoder(
            lm=None, loglevel="FATAL", bestpath=False, topn=2, beam=1e-40, pbeam=1e-40, wbeam=1e-30
        )

    def words(self, pcm: np.ndarray, text: str) -> list[tuple[str, str, int, int]]:
        """Each word with its phones, first sample and end. Empty if the text does not fit."""
        words = english.words_of(text)
        if not all(english.pronunciations(word) for word in words):
            return []
        for word in words:
            if self.decoder.lookup_word(word) is None:
                self.decoder.add_word(word, " ".join(english.pronunciations(word)[0]), False)
        self.decoder.set_align_text(" ".join(words))
        self.decoder.start_utt()
        self.decoder.process_raw(pcm.tobytes(), full_utt=True)
        self.decoder.end_utt()
        found = []
        for segment in self.decoder.seg() or ():
            word = segment.word.partition("(")[0]
            if word in words:
                phones = self.decoder.lookup_word(segment.word)
                # A frame's window is 2.5 hops long, so its middle hop starts about one hop in.
                start = (segment.start_frame + 1) * ALIGNER_HOP
                end = min((segment.end_frame + 2) * ALIGNER_HOP, len(pcm))
                found.append((word, phones, start, end))
        return found if len(found) == len(words) else []


def prepare(data: Path, work: Path) -> None:
    """Write all the speech end to end as `speech.pcm`, and a row for each word in `words.csv`."""
    aligner = Aligner()
    rows = []
    offset = 0
    with (work / "speech.pcm").open("wb") as speech:
        for number, utterance in enumerate(utterances(data)):
            pcm = read_pcm(utterance.path)
            if utterance.phones:
                words = [(utterance.text, utterance.phones, 0, len(pcm))]
            else:
                words = aligner.words(pcm, utterance.text)
            for word, phones, start, end in words:
                rows.append(
                    {
                        "corpus": utterance.corpus,
                        "talker": utterance.talker,
                        "utterance": number,
                        "word": word,
                        "phones": phones,
                        "start": offset + start,
                        "end": offset + end,
                        "utterance_start": offset,
                        "utterance_end": offset + len(pcm),
                    }
                )
            speech.write(pcm.tobytes())
            offset += len(pcm)
    pd.DataFrame(rows).to_csv(work / "words.csv", index=False)

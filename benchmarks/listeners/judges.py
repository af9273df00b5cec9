"""Who scores the trials: a model under each rule, ESTOI, and free transcription.

Each gives a `score` for every trial. What is slow to compute is kept, so a run resumes.
"""

import re
import shelve
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.listeners.material import CLEAN, Condition, Corpus, of_kind
from dalt_backends.checkpoint import Checkpoint, download
from dalt_backends.contract import Backend, Options, Request
from dalt_eval.answers.plan import METHOD_VERSION, Question
from dalt_eval.asr.batches import answer_to, hear_prior, score_in_batches
from dalt_eval.asr.panel import Panel
from dalt_eval.asr.uses import model_use, spell_for
from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS, SAMPLE_RATE, Samples
from dalt_eval.base.choices import Scoring
from dalt_eval.base.errors import Problems
from dalt_eval.base.progress import Progress
from dalt_eval.base.settings import Settings
from dalt_eval.trials.clips import read_clip
from dalt_eval.trials.matching import Recording

SAVED_AT_ONCE = 16
MAX_TRANSCRIPT_TOKENS = 12  # on noise, Whisper would go on for hundreds


class Memory:
    """Results on disk, under the `repr` of what they were computed from."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.progress = folder, progress

    def get[Key, Value](
        self, name: str, keys: Sequence[Key], compute: Callable[[Sequence[Key]], Iterable[Value]]
    ) -> list[Value]:
        with shelve.open(self.folder / f"{name}-method{METHOD_VERSION}") as kept:
            new = [key for key in dict.fromkeys(keys) if repr(key) not in kept]
            advance = self.progress(name, len(new))
            for part in batched(new, SAVED_AT_ONCE):
                kept.update(zip(map(repr, part), compute(part), strict=True))
                advance(len(part))
            return [kept[repr(key)] for key in keys]


class Examinee:
    """A model, and how each rule asks it about these trials."""

    def __init__(self, model: str, trials: pd.DataFrame, fast: bool) -> None:
        self.panel = Panel(model)
        self.checkpoint, self.uses = _checkpoint(self.panel), {}
        for rule in Scoring:
            settings = Settings.parse(scoring=rule, fast=fast)
            spelt = spell_for(self.checkpoint, trials, settings)
            self.uses[rule] = model_use(
                self.checkpoint, spelt, self.panel, trials, settings, [], {}
            )

    def load(self) -> Backend:
        """One backend serves all the rules in every family but Granite, which is not run here."""
        use = self.uses[Scoring.PUBLISHED]
        options = Options(self.panel.device, use.dtype, fast=use.is_approximate)
        return self.panel.load(self.checkpoint, options)


def forced_choice(
    trials: pd.DataFrame, model: str, fast: bool, memory: Memory
) -> dict[Scoring, pd.Series]:
    """The votes under each rule. One pass over a clip serves all its trials and all the rules.

    Unlike `--fast`, `fast` does not hear close calls again, which in loud noise would be many.
    """
    examinee = Examinee(model, trials, fast)
    uses, use = examinee.uses, examinee.uses[Scoring.ACOUSTIC]
    name = f"{Path(model).name}-{use.revision[:8]}-{use.dtype}" + "-fast" * use.is_approximate

    def hear(asked: Sequence[tuple[Condition, Path, tuple[str, ...]]]) -> Iterator[dict]:
        requests = [Request(as_heard(condition, path), texts) for condition, path, texts in asked]
        for batch in score_in_batches(examinee.load(), model, requests, examinee.panel.batch_size):
            yield from batch

    words = trials.melt("path", ["target", "alternative"]).groupby("path")["value"].unique()
    texts = words.map(
        lambda own: tuple(sorted({t for u in uses.values() for w in own for t in u.spellings[w]}))
    )
    clips = zip(trials["condition"], trials["path"], trials["path"].map(texts), strict=True)
    heard = memory.get(name, list(clips), hear)
    (prior,) = memory.get(
        name,
        [(use.null_sound, *use.spellings.values())],
        lambda _: [hear_prior(examinee.load(), use)],
    )

    def votes(rule: Scoring) -> Iterator[int]:
        spelt, own_prior = uses[rule].spellings, prior if uses[rule].null_sound else {}
        for trial, scores in zip(trials.itertuples(), heard, strict=True):
            question = Question(b"", "", spelt[trial.target], spelt[trial.alternative])
            yield answer_to(question, scores, own_prior, rule).vote

    return {rule: pd.Series(votes(rule), trials.index) for rule in Scoring}


def transcription(trials: pd.DataFrame, model: str, memory: Memory) -> pd.Series:
    """1 if Whisper freely writes the word; -1 if it mishears a corpus word as listeners did."""
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    panel = Panel(model)
    checkpoint = _checkpoint(panel)
    dtype = panel.best_dtype(checkpoint)

    @cache
    def loaded() -> tuple[WhisperForConditionalGeneration, WhisperProcessor]:
        whisper = WhisperForConditionalGeneration.from_pretrained(checkpoint.folder, dtype=dtype)
        return whisper.to(panel.device), WhisperProcessor.from_pretrained(checkpoint.folder)

    @torch.inference_mode()
    def transcribe(clips: Sequence[tuple[Condition, Path]]) -> list[str]:
        whisper, processor = loaded()
        samples = [as_heard(*clip) for clip in clips]
        inputs = processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        features = inputs.input_features.to(whisper.device, whisper.dtype)
        tokens = whisper.generate(features, language="en", max_new_tokens=MAX_TRANSCRIPT_TOKENS)
        return processor.batch_decode(tokens, skip_special_tokens=True)

    clips = list(zip(trials["condition"], trials["path"], strict=True))
    texts = memory.get(f"transcripts-{Path(model).name}-{dtype}", clips, transcribe)
    return score_transcripts(trials, texts)


def score_transcripts(trials: pd.DataFrame, texts: Sequence[str]) -> pd.Series:
    scores = []
    for trial, text in zip(trials.itertuples(), texts, strict=True):
        words = re.findall(r"[a-z']+", text.lower())
        is_misheard = trial.condition == Corpus(is_noisy=True) and trial.alternative in words
        scores.append(1 if trial.target in words else -is_misheard)
    return pd.Series(scores, trials.index)


def estoi(trials: pd.DataFrame, memory: Memory) -> pd.Series:
    """Of a pair's recordings joined together, since one word is shorter than ESTOI's window."""
    from pystoi import stoi

    def measure(condition: Condition, paths: tuple[Path, ...]) -> float:
        heard = [condition.read(path) for path in paths]  # Opus may lose its last few samples
        clean = [CLEAN.read(path)[: len(own)] for path, own in zip(paths, heard, strict=True)]
        return stoi(np.concatenate(clean), np.concatenate(heard), SAMPLE_RATE, extended=True)

    rhyme = trials[~of_kind(trials, Corpus)]
    paths = rhyme["pair"].map(rhyme.groupby("pair")["path"].agg(lambda p: tuple(sorted(set(p)))))
    joined = list(zip(rhyme["condition"], paths, strict=True))
    found = memory.get("estoi", joined, lambda part: [measure(*one) for one in part])
    return pd.Series(found, rhyme.index)


def as_heard(condition: Condition, path: Path) -> Samples:
    recording = Recording(path.name, (condition.read(path), SAMPLE_RATE))
    return read_clip(recording, DEFAULT_LEVEL_DBFS).samples


def _checkpoint(panel: Panel) -> Checkpoint:
    found = panel.locate(problems := Problems())
    problems.raise_any()
    return download(found[0])

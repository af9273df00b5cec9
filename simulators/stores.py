"""Simulated runs of the English DALT, with a known truth, written through the real store."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from dalt_eval.answers.decision import Answer
from dalt_eval.answers.plan import METHOD_VERSION, Condition, ModelUse, Plan
from dalt_eval.answers.runs import Effort, assemble
from dalt_eval.answers.store import open_store
from dalt_eval.base.audio import SAMPLE_RATE, read_audio, write_audio
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED
from dalt_eval.base.settings import Settings
from dalt_eval.trials.design import english_pairs

TALKERS = {"EN_01": "female", "EN_02": "female", "EN_03": "female"}
TALKERS |= {"EN_04": "male", "EN_05": "male", "EN_06": "male"}
# Each feature's effect in log-odds. They lie as far apart as in the study's conditions.
FEATURES = {"graveness": -0.73, "sustention": -0.44, "voicing": -0.15}
FEATURES |= {"sibilation": 0.15, "nasality": 0.44, "compactness": 0.73}
TALKER_EFFECTS = np.linspace(-0.3, 0.3, len(TALKERS))
HOSTILE_NAMES = [
    "<script>alert(1)</script>",
    "a_b & 50% #1",
    "=1+1",
    r"\input{x} $y$ ~^",
    "[1] a--b",
]
HOSTILE_NAMES += ['"><img onerror=x> *a* |b| &amp; `c`', "{{ 7 * 7 }}"]


@dataclass(frozen=True)
class World:
    """A model of answers in log-odds: features and talkers are fixed, and the rest is random."""

    pair_sd: float = 0.8  # the spread of word pairs' difficulty that all systems share
    own_pair_sd: float = 0.4
    recording_sd: float = 1.0
    feature_scale: float = 1.0

    def fixed(self, skill):
        """The mean log-odds of a right answer, by feature (rows) and talker (columns)."""
        return skill + self.feature_scale * np.array([*FEATURES.values()])[:, None] + TALKER_EFFECTS

    def truth(self, skill):
        """Each feature's score over all the pairs that there could be, by quadrature."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(60)
        sd = np.linalg.norm([self.pair_sd, self.own_pair_sd, self.recording_sd])
        right = expit(self.fixed(skill)[..., None] + sd * nodes) @ weights / weights.sum()
        return pd.Series(2 * right.mean(axis=1) - 1, index=list(FEATURES))

    def log_odds(self, skills, generator, n_pairs=16):
        """Draw the log-odds of a right answer, by system, feature, pair, word and talker."""
        shape = (len(skills), len(FEATURES), n_pairs, 2, len(TALKERS))
        return (
            np.array([self.fixed(skill) for skill in skills])[:, :, None, None, :]
            + generator.normal(0, self.pair_sd, (1, *shape[1:3], 1, 1))
            + generator.normal(0, self.own_pair_sd, (*shape[:3], 1, 1))
            + generator.normal(0, self.recording_sd, shape)
        )


def dalt_trials():
    """The English DALT's 1,152 trials, in the order of `World.log_odds`."""
    pairs = english_pairs().sort_values("feature", key=lambda f: f.map(FEATURES), kind="stable")
    rows = []
    for pair in pairs.to_dict("records"):
        for own, other in ("ab", "ba"):
            for talker, gender in TALKERS.items():
                word = pair[f"word_{own}"]
                recording = hashlib.md5(f"{word} {talker}".encode()).hexdigest()
                rows.append(
                    {"filename": f"{word}_{recording}.wav", "recording": recording}
                    | {"target": word, "alternative": pair[f"word_{other}"]}
                    | {"feature": pair["feature"], "location": pair["location"]}
                    | {"talker": talker, "gender": gender}
                    | {"target_consonant": pair[f"consonant_{own}_sampa"]}
                    | {"alternative_consonant": pair[f"consonant_{other}_sampa"]}
                )
    trials = pd.DataFrame(rows)
    return trials.assign(
        file_path=trials["filename"],
        status="ok",
        audio_digest=trials["recording"],
        source_rate=SAMPLE_RATE,
        start_s=np.nan,
        end_s=np.nan,
        snr_db=np.nan,
        masking_snr_db=35.0,
    )


@dataclass(frozen=True)
class Simulated:
    plan: Plan
    stored: dict

    @property
    def run(self):
        return assemble(self.plan, self.stored, Effort(0, len(self.stored)))

    def save(self, path):
        with open_store(path, create=True) as store:
            store.save("", self.stored)
            store.save_plan(self.plan)
        return path


def simulate(name, skill=2.0, *, models=PUBLISHED[:3], trials=None, seed=0, **settings):
    """`trials` are rows of `dalt_trials()`, changed at will. A `skill` of 2 scores about 0.63."""
    trials = dalt_trials() if trials is None else trials
    world, generator = World(), np.random.default_rng([seed, int(skill * 1000) % 2**32])
    of_pairs = np.random.default_rng(0).normal(0, world.pair_sd, 96).repeat(12)
    log_odds = replace(world, pair_sd=0).log_odds([skill], generator).ravel() + of_pairs
    dtype, revision = settings.pop("dtype", "float32"), settings.pop("revision", None)
    method = settings.pop("method", METHOD_VERSION)
    condition = settings.pop("condition", Condition())
    chosen = Settings.parse(**settings)
    words = {*trials["target"], *trials["alternative"]}
    spellings = {f"{chosen.carrier} {word}".strip(): (word,) for word in words}
    uses = tuple(
        ModelUse(
            m,
            getattr(KNOWN_MODELS.get(m), "family", "ctc"),
            revision or getattr(KNOWN_MODELS.get(m), "revision", None) or "0" * 40,
            dtype,
            chosen.fast,
            spellings,
            method,
        )
        for m in models
    )
    asked = trials.assign(carrier=chosen.carrier).reset_index(drop=True)
    plan = Plan(name, "", "english-dalt", len(trials), chosen, asked, uses, condition=condition)
    stored = {}
    for use in uses:
        margins = (log_odds + generator.logistic(size=len(log_odds)))[trials.index]
        for question, margin in zip(plan.questions[use.name], margins.tolist(), strict=True):
            if question:
                stored[question.key] = Answer(1 if margin > 0 else -1, abs(margin))
    return Simulated(plan, stored)


def simulate_series(name, skill=2.0, *, snrs=(None,), values=("",), noise="white", **options):
    """A system for each SNR and each value of the setting `rate`. Both raise its skill."""
    systems = []
    for index, value in enumerate(values):
        for snr_db in snrs:
            own_name = f"{name}-{value}" if value else name
            condition = Condition(name, "rate" if value else "", value)
            if snr_db is not None:
                own_name += f"-{snr_db:g}dB"
                condition = replace(condition, noise=noise, snr_db=snr_db)
            own_skill = skill + 0.5 * index + 0.12 * (snr_db or 0)
            systems.append(simulate(own_name, own_skill, condition=condition, **options))
    return systems


def with_audio(trials, folder, seconds=0.3):
    """The trials, each with a tone of its own in a file."""
    time_s = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    paths, digests = {}, {}
    for index, name in enumerate(trials["filename"].unique()):
        paths[name] = folder / name
        write_audio(paths[name], 0.1 * np.sin(2 * np.pi * (200 + index) * time_s))
        digests[name] = read_audio(paths[name], level_dbfs=None, max_seconds=30).digest
    names = trials["filename"]
    return trials.assign(file_path=names.map(paths).map(str), audio_digest=names.map(digests))

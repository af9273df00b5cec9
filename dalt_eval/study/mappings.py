"""Fitting the mapping from an ensemble's score to human intelligibility, on a listening test."""

import hashlib
from collections.abc import Iterable

import pandas as pd

from dalt_eval.base.choices import Level, Metric
from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.scores.mapping import MIN_SNR_DB, Conditions, HumanMapping, Line, Pair, unordered
from dalt_eval.scores.study_lines import median_rmse, study_mapping
from dalt_eval.study.joining import Study

MIN_CONDITIONS = 3
# A listening test with at least 90% of the English DALT's word pairs counts as the English DALT.
WHOLE_SHARE = 0.9


def fit_mapping(
    study: Study, metric: Metric, language: str | None, *, is_own_test: bool
) -> HumanMapping:
    """Fit a mapping from ASR score to listeners' score, with a regression for each grouping.

    Each regression records its range of scores and its cross-validated error.
    """
    answers, n_conditions = study.answers, study.items["condition"].nunique()
    if n_conditions < MIN_CONDITIONS:
        raise DaltError(
            f"A mapping needs at least {MIN_CONDITIONS} conditions that listeners and models "
            f"both answered, and there are {n_conditions}."
        )
    runs = answers.runs
    if runs and language not in (None, runs[0].language):
        raise DaltError(f"These runs are in the language {runs[0].language}, not {language}.")
    words = zip(study.items["present_word"], study.items["absent_word"], strict=True)
    noisy_snrs = [run.snr_db for run in runs if run.snr_db < MIN_SNR_DB]
    # The mapping holds down to 1 dB below the noisiest run that the listeners heard.
    lowest_snr_db = min(noisy_snrs) - 1 if noisy_snrs else MIN_SNR_DB
    conditions = Conditions(
        models=answers.models,
        metric=metric,
        scoring=answers.scoring,
        carrier_phrase=answers.carrier_phrase,
        language=runs[0].language if runs else language or "en",
        pairs=_other_pairs(runs[0].pairs if runs else words) or "english-dalt",
        fast=any(run.fast for run in runs),
        snr_db=lowest_snr_db,
    )
    lines = {
        level: Line.fit(
            study.points(metric, level.columns),
            None if is_own_test else median_rmse(len(answers.models), level),
        )
        for level in Level
    }
    if lines[Level.ALL].slope <= 0:
        raise DaltError(
            "Listeners did not score higher where these models did, so a mapping would rank "
            "systems backwards. Use other models, or systems that differ more."
        )
    source = f"A listening test of {counted(len(study.items), 'item')} in {n_conditions} conditions"
    return named(HumanMapping(name="", source=source, holds_for=conditions, lines=lines))


def named(mapping: HumanMapping) -> HumanMapping:
    """Name a mapping after its content, so that different mappings get different default files."""
    digest = hashlib.sha256(mapping.model_dump_json(exclude={"name"}).encode()).hexdigest()[:8]
    name = f"{mapping.holds_for.metric.lower()}_{len(mapping.holds_for.models)}_models_{digest}"
    return mapping.model_copy(update={"name": name})


def lines_table(mapping: HumanMapping) -> pd.DataFrame:
    """A row for each of a mapping's regressions.

    A mapping that was fitted on the study also gets the error of the study's twelve models.
    """
    table = pd.DataFrame([{"level": level, **dict(line)} for level, line in mapping.lines.items()])
    if table["median_rmse"].isna().all():
        return table.drop(columns="median_rmse")
    twelve = study_mapping(PUBLISHED).lines
    return table.assign(twelve_rmse=[twelve[level].left_out_rmse for level in mapping.lines])


def _other_pairs(pairs: str | Iterable[Pair]) -> tuple[Pair, ...]:
    """A listening test's word pairs, sorted, or none if they are those of the English DALT."""
    own, english = unordered(pairs), unordered("english-dalt")
    is_english = own <= english and len(own) >= WHOLE_SHARE * len(english)
    return () if is_english else tuple(sorted(own))

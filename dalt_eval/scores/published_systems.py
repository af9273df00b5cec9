"""What the study published for clean speech and for the VoicePrivacy baselines B2 to B5."""

from collections.abc import Sequence

import pandas as pd

from dalt_eval.answers.plan import Plan
from dalt_eval.base.choices import Level, Metric, Scoring
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED
from dalt_eval.scores.study_lines import Bundled, published_points
from dalt_eval.trials.design import english_pairs

# The study's conditions are shown under more readable names.
NAMES = {
    "clean": "Clean speech",
    "B2_mcadams": "B2: McAdams",
    "B3_sttts": "B3: STTTS",
    "B4_nac": "B4: NAC",
    "B5_asr_bn": "B5: ASR-BN",
}
CREDIT = "Published by Ménestrel et al. (2026), and not paired with these systems"


def published_scores(plans: Sequence[Plan], metric: Metric) -> pd.DataFrame:
    """A row for each published system: its `name`, its listeners' score, and the models' `score`.

    The table is empty unless the user's runs are of the whole English DALT, and one has no added
    noise. `score` is NaN unless the study gives it for the same models, rule and metric.
    """
    is_in_quiet = any(plan.condition.snr_db is None for plan in plans)
    if not (is_in_quiet and all(_is_english_dalt(plan) for plan in plans)):
        return pd.DataFrame(columns=["condition", "name", "score", "listeners"])
    table = pd.DataFrame({"name": NAMES, "score": float("nan")}).rename_axis("condition")
    table["listeners"] = published_points(Level.ALL).set_index("condition")["human"]
    study = Bundled(tuple(model.name for model in plans[0].models))
    if all(_is_answered_as_in_study(plan) for plan in plans) and study.suffices(metric):
        table["score"] = study.points(metric, ["condition"]).set_index("condition")["asr"]
    return table.reset_index()


def _is_english_dalt(plan: Plan) -> bool:
    """Whether a run asks all the English DALT's word pairs and no others, in any voices."""
    trials, dalt = plan.trials, english_pairs()
    own = {frozenset(words) for words in trials[["target", "alternative"]].to_numpy().tolist()}
    english = {frozenset(words) for words in dalt[["word_a", "word_b"]].to_numpy().tolist()}
    return plan.settings.language == "en" and own == english and len(trials) == plan.n_whole


def _is_answered_as_in_study(plan: Plan) -> bool:
    has_the_studys_models = all(
        model.name in PUBLISHED and model.revision == KNOWN_MODELS[model.name].revision
        for model in plan.models
    )
    settings = plan.settings
    return has_the_studys_models and settings.scoring == Scoring.PUBLISHED and not settings.carrier

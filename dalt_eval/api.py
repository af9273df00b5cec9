"""The Python interface: the main jobs of the commands, returning tables. See docs/api.md."""

from dalt_eval.answers.runs import Run, load_run
from dalt_eval.asr.choosing import choose
from dalt_eval.asr.panel import Panel
from dalt_eval.base.choices import Metric, Missing, Scoring
from dalt_eval.base.errors import DaltError
from dalt_eval.listening.making import make_listening_test
from dalt_eval.listening.scoring import score_listening_test
from dalt_eval.report.comparison import Comparison, compare
from dalt_eval.report.page import write_report
from dalt_eval.report.sweep import Sweep
from dalt_eval.scores.exports import answer_table
from dalt_eval.scores.result import Result, summarise
from dalt_eval.scores.study_lines import ensemble_table
from dalt_eval.systems.mcadams import anonymize
from dalt_eval.take import sweep, take_the_test
from dalt_eval.trials.material import word_list
from dalt_eval.voice.agreement import agreement_table as voice_agreement
from dalt_eval.voice.comparison import cohort_summary as voice_cohort_summary
from dalt_eval.voice.features import feature_table as voice_features
from dalt_eval.voice.prediction import change as voice_change
from dalt_eval.voice.prediction import predict as predict_voice
from dalt_eval.voice.ratings import read_ratings as read_voice_ratings
from dalt_eval.voice.reference import reference_scores as voice_reference
from dalt_eval.voice.segmenting import propose_segments as voice_segments

__all__ = [
    "Comparison",
    "DaltError",
    "Metric",
    "Missing",
    "Panel",
    "Result",
    "Run",
    "Scoring",
    "Sweep",
    "anonymize",
    "answer_table",
    "choose",
    "compare",
    "ensemble_table",
    "load_run",
    "make_listening_test",
    "predict_voice",
    "read_voice_ratings",
    "score_listening_test",
    "summarise",
    "sweep",
    "take_the_test",
    "voice_agreement",
    "voice_change",
    "voice_cohort_summary",
    "voice_features",
    "voice_reference",
    "voice_segments",
    "word_list",
    "write_report",
]

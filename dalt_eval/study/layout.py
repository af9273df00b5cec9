"""The names of the study's files, tables and columns."""

import re

HUMAN_DATABASE = "human_ratings.db"
ASR_DATABASE = "ASR_ratings.db"
# `dalt run-eval` keeps an index table, which says which model and scoring rule made each table of
# answers.
RUN_EVAL_TABLES = "run_eval_tables"

# Where the study keeps its recordings, relative to its audio/ folder.
PLAIN_AUDIO = "samples"
CARRIER_AUDIO = "level_normalized_26dbfs_w_concat_carrier_phrase_2"
# The study's clean audio has a path of its own. Every other condition's folder is named after the
# condition.
CLEAN_AUDIO = "clean/English/test-data"
CARRIER_METADATA = f"{CARRIER_AUDIO}/{CLEAN_AUDIO}/concat_metadata.csv"
TTS_CONDITION = "TTS_Qwen"

# Six columns identify one of the study's items. The column `hash` cannot, because it differs
# between the listeners' and the models' tables.
ITEM_COLUMNS = ("test_type", "condition", "feature", "present_word", "absent_word", "talker")


def table_name(model: str, with_carrier: bool) -> str:
    """The name of the table with a model's answers. The study turns `/`, `-` and `.` into `_`."""
    setting = "with" if with_carrier else "without"
    return f"results_{re.sub(r'\W', '_', model)}_{setting}_carrier_phrase"

"""The names of the study's files, tables and columns."""

import re

HUMAN_DATABASE = "human_ratings.db"
ASR_DATABASE = "ASR_ratings.db"
RUN_EVAL_TABLES = "run_eval_tables"  # says which model and rule each table of `run-eval` holds

# Where the study keeps its recordings, relative to its audio/ folder.
PLAIN_AUDIO = "samples"
CARRIER_AUDIO = "level_normalized_26dbfs_w_concat_carrier_phrase_2"
CLEAN_AUDIO = "clean/English/test-data"  # every other condition's folder has the condition's name
CARRIER_METADATA = f"{CARRIER_AUDIO}/{CLEAN_AUDIO}/concat_metadata.csv"
TTS_CONDITION = "TTS_Qwen"

# These columns identify an item. Its `hash` cannot: listeners' and models' tables differ in it.
ITEM_COLUMNS = ("test_type", "condition", "feature", "present_word", "absent_word", "talker")


def table_name(model: str, with_carrier: bool) -> str:
    """The name of the table with a model's answers. The study turns `/`, `-` and `.` into `_`."""
    setting = "with" if with_carrier else "without"
    return f"results_{re.sub(r'\W', '_', model)}_{setting}_carrier_phrase"

"""The names of the study's files, tables and columns."""

import re

HUMAN_DATABASE = "human_ratings.db"
ASR_DATABASE = "ASR_ratings.db"
RUN_EVAL_TABLES = "run_eval_tables"  # says which model and rule each table of `run-eval` holds

# Below the study's audio/ folder.
PLAIN_AUDIO = "samples"
CARRIER_AUDIO = "level_normalized_26dbfs_w_concat_carrier_phrase_2"
CLEAN_AUDIO = "clean/English/test-data"  # the other conditions are directly in their folder
CARRIER_METADATA = f"{CARRIER_AUDIO}/{CLEAN_AUDIO}/concat_metadata.csv"
TTS_CONDITION = "TTS_Qwen"

# The two sides' hashes differ, so these six are what makes an item.
ITEM_COLUMNS = ("test_type", "condition", "feature", "present_word", "absent_word", "talker")


def table_name(model: str, with_carrier: bool) -> str:
    """The table of a model's answers. The study turns `/`, `-` and `.` into `_`."""
    setting = "with" if with_carrier else "without"
    return f"results_{re.sub(r'\W', '_', model)}_{setting}_carrier_phrase"

"""A simulated study of the real size and layout. No number in it was measured."""

import csv
import math
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dalt_eval.base.ensembles import PUBLISHED
from dalt_eval.scores.exports import ASR_COLUMNS
from dalt_eval.stats.voting import to_log_odds
from dalt_eval.study.layout import ASR_DATABASE, HUMAN_DATABASE, table_name
from dalt_eval.trials.design import english_pairs

EASE = {  # the mean log-odds of a right answer in each condition
    "clean": 4.0,
    "B4_nac": 3.3,
    "B5_asr_bn": 2.8,
    "B2_mcadams": 2.4,
    "B3_sttts": 2.3,
    "TTS_Qwen": 3.8,
}
SESSION_ITEMS = 24


@dataclass
class SimulatedStudy:
    """Tables by name, each a list of rows as dicts."""

    human: dict[str, list[dict]]
    asr: dict[str, list[dict]]

    def write_databases(self, folder: Path) -> Path:
        write_database(folder / HUMAN_DATABASE, self.human)
        write_database(folder / ASR_DATABASE, self.asr)
        return folder

    def write_exports(self, folder: Path) -> Path:
        """Write the tables as CSV files, in the folders where a checkout of the study has them."""
        for subfolder, tables in (("human_ratings_csv", self.human), ("ASR_ratings_csv", self.asr)):
            for name, rows in tables.items():
                write_rows(folder / "data" / "csv" / subfolder / f"{name}.csv", rows)
        return folder


def write_database(path, tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        for name, rows in tables.items():
            database.execute(f'CREATE TABLE "{name}" ({", ".join(rows[0])})')
            insert = f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(rows[0]))})'
            database.executemany(insert, (tuple(row.values()) for row in rows))
    return path


def write_rows(path, rows, *, encoding="utf-8", **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def simulate_study(n_items=2006, models=PUBLISHED, seed=0) -> SimulatedStudy:
    """Listeners and models err on the same hard items. Past 2,006 items, conditions are added."""
    generator = np.random.default_rng(seed)
    items = _items(n_items, generator)
    feature_ease = {"Graveness": -0.8, "Sustention": -0.4, "Nasality": 0.5, "Sibilation": 0.4}
    ease = generator.normal(0, 1.5, n_items) + [
        EASE[item["condition"].partition("#")[0]] + feature_ease.get(item["feature"], 0)
        for item in items
    ]
    asr = {
        table_name(model, with_carrier): _model_rows(items, ease, model, with_carrier, generator)
        for model in models
        for with_carrier in (False, True)
    }
    return SimulatedStudy(_listening_test(items, ease, generator), asr)


def _items(n_items, generator):
    trials = [
        (pair.location, pair.feature.capitalize(), present, absent)
        for pair in english_pairs().itertuples()
        for present, absent in ((pair.word_a, pair.word_b), (pair.word_b, pair.word_a))
    ]
    items = []
    for copy in range(math.ceil(n_items / 2006)):
        for condition in EASE:
            if condition == "TTS_Qwen":
                spoken = [(trial, "TTS_Ryan") for trial in trials[::2]]
            else:
                spoken = [(t, f"{sex}{1 + i % 2}") for i, t in enumerate(trials) for sex in "fm"]
                spoken = spoken[2:]  # the study has 382 items in such a condition, not 384
            items += [
                {
                    "test_type": test_type,
                    "condition": f"{condition}#{copy}" if copy else condition,
                    "feature": feature,
                    "present_word": present,
                    "absent_word": absent,
                    "talker": talker,
                }
                for (test_type, feature, present, absent), talker in spoken
            ]
    return [items[index] for index in generator.permutation(len(items))[:n_items]]


def _listening_test(items, ease, generator):
    """Each list of items goes to 8 or 9 listeners, and some also to one who guesses and fails."""
    jobs, ratings = [], []
    for job, start in enumerate(range(0, len(items), SESSION_ITEMS)):
        failures = [[(1, 0)], [], [(0, 1)], [], [(None, None)], []][job % 6]
        for golden, trap in [(1, 1)] * (9 if job % 5 == 0 else 8) + failures:
            session = {"session_id": f"cccccccc-{len(jobs):012x}", "job_id": job}
            checks = {"golden_question_passed": golden, "trap_question_passed": trap}
            jobs.append({"id": len(jobs) + 1, **session, "is_completed": 1, **checks})
            for index in range(start, min(start + SESSION_ITEMS, len(items))):
                item = items[index]
                doubt = 1 / (1 + np.exp(ease[index])) if golden and trap else 0.5
                word = "absent_word" if generator.random() < doubt else "present_word"
                seconds = 1.5 + generator.exponential(1.2 + 4 * doubt)
                answer = {
                    "answer": item[word],
                    "replay_count": int(generator.poisson(0.03 + doubt)),
                    "completion_time": f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}000",
                }
                row = {"id": len(ratings) + 1, **session, "unique_item_hash": f"{index:064x}"}
                ratings.append({**row, **item, **answer})
    return {"job": jobs, "ratingsession": ratings}


def _model_rows(items, ease, model, with_carrier, generator):
    """As in the real tables, Granite 4.1 mostly gives exactly 1 and the CTC models about 0.6."""
    evidence = (
        ease - 0.4 + 0.2 * with_carrier + generator.normal(0, generator.uniform(1, 2), len(ease))
    )
    sharpness = 15 if "speech-4.1" in model else 0.12 if "wav2vec2" in model else 1
    probability = (1 / (1 + np.exp(-sharpness * np.abs(evidence)))).astype(np.float32)
    rows = []
    for index, (item, is_right, p) in enumerate(zip(items, evidence > 0, probability, strict=True)):
        row = item | {
            "file_path": f"data/audio/samples/{item['condition']}/{item['present_word']}.wav",
            "predicted_word": item["present_word" if is_right else "absent_word"],
            "probability_generated_text": float(p),
            "is_correct": int(is_right),
            "hash": f"{index:032x}",
        }
        rows.append({column: row[column] for column in ASR_COLUMNS})
    return [rows[index] for index in generator.permutation(len(rows))]


def as_run_eval(rows_by_model, scoring="published"):
    """The tables that `run-eval` would write for these answers, without a carrier phrase."""
    tables = {"run_eval_tables": []}
    for model, rows in rows_by_model.items():
        name = table_name(model, False)
        entry = {"table_name": name, "model": model, "carrier_phrase": "without"}
        tables["run_eval_tables"].append(entry | {"scoring": scoring, "signature": "simulated"})
        log_odds = to_log_odds([row["probability_generated_text"] for row in rows])
        tables[name] = [
            row | {"vote": 2 * row["is_correct"] - 1, "log_odds": value}
            for row, value in zip(rows, log_odds.tolist(), strict=True)
        ]
    return tables

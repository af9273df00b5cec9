import json
from pathlib import Path

import pandas as pd
import pytest

from dalt_eval.api import sweep
from simulators.stand_ins import write_empty_model

# Cuts each file's samples to a length, and leaves the header's length open.
CUT = """head -c 40 "$1" > "$2"; printf '\\377\\377\\377\\377' >> "$2"
tail -c +45 "$1" | head -c "$3" >> "$2"; echo "$3" >> calls"""
COMMAND = "sh cut.sh {input} {output} {size}"


@pytest.fixture
def over(bench):
    Path("cut.sh").write_text(CUT)
    return lambda *more: bench.take("--name", "cut", "--command", COMMAND, "--sweep", *more)


def test_each_value_is_a_system_and_each_model_loads_once(bench, fake, over, tmp_path):
    models = ["--models", write_empty_model(tmp_path / "other", b"other")]
    documents = json.loads(over("size=8000,4000, 6000", *models, "--json").out)
    assert len(fake.loads) == 2
    table = bench.table("sweep", "cut")
    assert table["value"].tolist() == [8_000, 4_000, 6_000]
    assert (bench.results / "cut_sweep.pdf").read_bytes().startswith(b"%PDF")
    for row, document in zip(table.itertuples(), documents, strict=True):
        command = COMMAND.replace("{size}", str(row.value))
        alone = bench.json("--name", "alone", "--command", command, *models)["estimates"][0]
        expected = alone["ASR_score"], alone["ASR_low"], alone["ASR_high"]
        assert (row.score, row.low, row.high) == pytest.approx(expected)
        assert (document["system"], document["command"]) == (f"cut-{row.value}", command)


def test_a_failed_value_costs_no_other_and_leaves_no_old_result_or_audio(bench, fake, over):
    assert "Sweep over size" in over("size=4000,6000").out
    Path("cut.sh").write_text(f'[ "$3" != 6000 ] || exit 1\n{CUT}')
    failed = over("size=4000,6000,8000")
    assert failed.code == 1 and "cut-6000: The command failed" in failed.err
    left = {path.stem.partition("_")[0] for path in bench.results.glob("*.[cp][sd][vf]")}
    assert (left, fake.n_heard) == ({"cut-4000", "cut-8000"}, 72)
    Path("cut.sh").write_text(CUT)
    Path("calls").unlink()
    assert over("size=4000,6000,8000", "--reuse-audio").code == 0
    assert (set(Path("calls").read_text().split()), fake.n_heard) == ({"6000"}, 72)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("4000,6000", "as in rate=6,9,12"),
        ("size=", "as in rate=6,9,12"),
        ("input=1", "of your own"),
        ("rate=1,2", "lacks {rate}"),
        ("size=1,1", "only once"),
        ("size=1;rm", "cannot be part of a name"),
    ],
)
def test_a_faulty_sweep_is_refused(over, values, cause):
    assert cause in over(values).err


def test_a_function_is_swept_by_keyword(bench):
    def system(samples, cut):
        return samples[:cut]

    options = {"design": bench.design, "sample_rate": 16_000, "level_dbfs": None}
    found = sweep(bench.audio, bench.model, system=system, over={"cut": [900, 300]}, **options)
    assert [{*map(len, r.run.samples.values())} for r in found.results] == [{900}, {300}]
    drawn = pd.DataFrame(found.plot().axes[0].lines[0].get_xydata())
    assert drawn.to_numpy().tolist() == found.table[["value", "score"]][::-1].to_numpy().tolist()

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


@pytest.mark.parametrize("failing", [4000, 6000])
def test_a_failed_value_costs_no_other_and_nothing_earlier(bench, fake, over, failing):
    assert "Sweep over size" in over("size=4000,6000").out
    earlier_curve = (bench.results / "cut_sweep.csv").read_text()
    earlier_scores = bench.table("estimates", f"cut-{failing}")
    Path("cut.sh").write_text(f'[ "$3" != {failing} ] || exit 1\n{CUT}')
    failed = over("size=4000,6000,8000")
    assert failed.code == 1 and f"cut-{failing}: The command failed" in failed.err
    assert "are the earlier ones" in failed.err
    assert set(bench.table("sweep", "cut")["value"]) == {4000, 6000, 8000} - {failing}
    assert (bench.results / "cut_sweep.csv.outdated").read_text() == earlier_curve
    assert bench.table("estimates", f"cut-{failing}").equals(earlier_scores)

    Path("cut.sh").write_text(CUT)
    Path("calls").unlink()
    assert over("size=4000,6000,8000", "--reuse-audio").code == 0
    assert (set(Path("calls").read_text().split()), fake.n_heard) == ({str(failing)}, 72)
    assert not list(bench.results.glob("*.outdated"))


def test_a_sweep_that_is_stopped_while_its_program_runs_leaves_every_result(bench, over):
    over("size=4000,6000")
    before = {path: path.read_bytes() for path in bench.results.glob("*.*") if path.is_file()}
    Path("cut.sh").write_text(f'[ "$3" != 6000 ] || {{ kill -TERM $PPID; sleep 60; }}\n{CUT}')
    assert over("size=4000,6000").code == 143
    assert {path: path.read_bytes() for path in before} == before
    assert "stands for several" in bench.take("--name", "cut", "--skip-asr").err


def test_compare_says_when_a_name_also_covers_an_earlier_sweep(bench, over):
    over("size=4000,6000")
    assert "different commands" not in bench.dalt("compare", bench.results / "cut").out
    bench.take("--name", "cut", "--command", f"{COMMAND} new", "--sweep", "size=4000")
    assert "different commands" in bench.dalt("compare", bench.results / "cut").out


def test_a_second_sweep_and_a_placeholder_that_nothing_fills_are_refused(bench, over):
    assert "--sweep is given 2 times" in over("rate=1,2", "--sweep", "size=4000").err
    for sweep_option in ([], ["--sweep", "size=4000"]):
        command = ["--name", "cut", "--command", "sh cut.sh {input} {output} {rate} {size}"]
        assert "Nothing fills {rate}" in bench.take(*command, *sweep_option).err
    assert not Path("calls").exists()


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

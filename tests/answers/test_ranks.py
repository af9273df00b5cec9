"""Dividing a run among ranks, within one process. test_processes.py has real launchers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from unittest import mock

import pytest

from dalt_eval.answers.ranks import ALONE, Rank
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.api import Panel, take_the_test
from dalt_eval.base.errors import ShareDone
from simulators.stand_ins import noise, write_clip, write_empty_model


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1"}, Rank(5, 8, 1)),
        ({"SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "4", "SLURM_LOCALID": "0"}, Rank(2, 4, 0)),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, ALONE),  # a batch script without srun
        (
            {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2", "RANK": "3", "WORLD_SIZE": "4"},
            Rank(3, 4),
        ),
    ],
)
def test_the_launchers_variables(monkeypatch, variables, rank):
    monkeypatch.setattr("os.environ", variables)
    assert Rank.from_environment() == rank


@pytest.fixture
def as_rank(bench, monkeypatch):
    def take(index, count, *options):
        with monkeypatch.context() as patch:
            patch.setenv("RANK", str(index))
            patch.setenv("WORLD_SIZE", str(count))
            return bench.take(*options)

    return take


@pytest.mark.parametrize(("index", "count"), [(0, 2), (1, 2), (4, 5)])
def test_a_rank_whose_peers_never_come_takes_the_whole_test(bench, as_rank, index, count):
    assert "Signature" in as_rank(index, count).out
    bench.take("--name", "single")
    alone, single = (bench.table("answers", name) for name in ("system", "single"))
    assert alone.drop(columns="condition").equals(single.drop(columns="condition"))


def test_a_rank_that_is_stopped_on_new_audio_leaves_no_old_result(bench, fake, as_rank):
    def die(requests):
        raise KeyboardInterrupt

    bench.take()
    write_corpus_anew(bench)
    fake.before_batch = die
    as_rank(0, 2)
    assert "24 answers of 24 to go" in bench.take("--skip-asr").err
    assert not list(bench.results.glob("*.csv"))


def write_corpus_anew(bench):
    for number, path in enumerate(bench.files):
        write_clip(path, noise(100 + number))


@pytest.mark.parametrize("overwrite", [False, True])
def test_ranks_take_a_model_each_then_help_and_one_reports(
    bench, fake, tmp_path, monkeypatch, overwrite
):
    models = [write_empty_model(tmp_path / name, name.encode()) for name in "abc"]
    together, first_models = threading.Barrier(3, timeout=60), {}

    def take(rank):
        panel = Panel(models, batch_size=4, rank=rank)
        with suppress(ShareDone):
            options = {"design": bench.design, "output_folder": bench.results}
            return take_the_test(bench.audio, panel, overwrite=overwrite, **options)

    def load(checkpoint, options):
        if first_models.setdefault(threading.get_ident(), checkpoint.name) == checkpoint.name:
            together.wait()
        return fake

    fake.seed = 0
    monkeypatch.setattr(
        "dalt_backends.hardware.own_precision", nullcontext
    )  # global, so not for threads
    if overwrite:
        take(ALONE)
        fake.batches.clear()
    with mock.patch("dalt_backends.families.load", load), ThreadPoolExecutor(3) as pool:
        results = list(pool.map(take, [Rank(index, 3) for index in range(3)]))
    assert sorted(first_models.values()) == list(map(str, models))
    assert fake.n_heard == 3 * 24
    assert sum(result is not None for result in results) == 1


def test_only_the_other_ranks_of_a_launch_may_join_it(bench, as_rank):
    with open_workspace(bench.results / "system.db", Rank(0, 2)):
        for index, count in ((0, 1), (0, 2), (1, 3)):
            assert "Another run" in as_rank(index, count).err
        assert as_rank(1, 2).code == 0

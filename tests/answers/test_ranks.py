"""Dividing a run among ranks, within one process. test_processes.py has real launchers."""

import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.answers import workspace
from dalt_eval.answers.ranks import ALONE, Rank
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.api import Panel, load_run, take_the_test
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
    assert "has not finished" in bench.take("--skip-asr").err
    assert not list(bench.results.glob("*.csv"))


def write_corpus_anew(bench):
    for number, path in enumerate(bench.files):
        write_clip(path, noise(100 + number))


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.integers(1, 6))
def test_each_rank_would_do_all_the_work_and_starts_with_a_share_of_its_own(costs, count):
    work = list(range(len(costs)))
    orders = [Rank(index, count).in_own_order(work, costs) for index in range(count)]
    assert all(sorted(order) == work for order in orders)
    # If each takes the next task that is left when it is free, none works much over its share.
    busy, left = [0.0] * count, set(work)
    while left:
        rank = busy.index(min(busy))
        task = next(task for task in orders[rank] if task in left)
        left.remove(task)
        busy[rank] += costs[task]
    assert max(busy) <= sum(costs) / count + max(costs) + 1e-6


@pytest.mark.parametrize("overwrite", [False, True])
def test_ranks_share_the_work_with_no_lock_between_them(
    bench, fake, tmp_path, monkeypatch, overwrite
):
    """Each rank stands for a node whose locks no other node sees."""
    models = [write_empty_model(tmp_path / name, name.encode()) for name in "abc"]
    in_step, first_models = threading.Barrier(3, timeout=60), {}
    n_batches = Counter()

    def take(rank):
        panel = Panel(models, batch_size=4, rank=rank)
        with suppress(ShareDone):
            options = {"design": bench.design, "output_folder": bench.results}
            return take_the_test(bench.audio, panel, overwrite=overwrite, **options)

    def load(checkpoint, options):
        first_models.setdefault(threading.get_ident(), checkpoint.name)
        return fake

    def save_in_step(workspace, *batch):
        save(workspace, *batch)
        in_step.wait()
        workspace.catch_up()
        n_batches[workspace.rank.index] += 1
        in_step.wait()

    def connect(path, **options):
        if Path(path).name == "system.db":  # in place, it may only be read
            return real_connect(f"{Path(path).as_uri()}?mode=ro", uri=True, **options)
        return real_connect(path, **options)

    fake.seed = 0
    monkeypatch.setattr("dalt_backends.hardware.stated_precision", nullcontext)  # not for threads
    monkeypatch.setattr("dalt_backends.families.load", load)
    if overwrite:
        take(ALONE)
        fake.batches.clear()
        first_models.clear()
    save, real_connect = workspace._RankWorkspace.save, sqlite3.connect
    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr("fcntl.flock", lambda *arguments: None)
        patch.setattr("sqlite3.connect", connect)
        patch.setattr(workspace._RankWorkspace, "save", save_in_step)
        results = list(pool.map(take, [Rank(index, 3) for index in range(3)]))
    assert sorted(first_models.values()) == list(map(str, models))
    assert (fake.n_heard, set(n_batches.values())) == (3 * 24, {6})
    (result,) = filter(None, results)
    assert (
        load_run(bench.results / "system.db")
        .answers["log_odds"]
        .equals(result.run.answers["log_odds"])
    )


@pytest.mark.parametrize("count", [1, 3])
def test_a_stopped_launch_resumes_with_any_number_of_ranks(bench, fake, as_rank, count):
    def stop_after_two(requests):
        if len(fake.batches) == 2:
            raise KeyboardInterrupt

    fake.before_batch = stop_after_two
    assert as_rank(1, 2, "--batch-size", 4).code == 130
    fake.before_batch = lambda requests: None
    assert "reused 8 stored answers, computed 16" in as_rank(0, count).err
    assert bench.take("--skip-asr").code == 0
    assert not list(bench.results.glob(".*/*.json"))


def test_only_the_other_ranks_of_a_launch_may_join_it(bench, as_rank):
    with open_workspace(bench.results / "system.db", Rank(0, 2)):
        for index, count in ((0, 1), (0, 2), (1, 3)):
            assert "Another run" in as_rank(index, count).err
        assert as_rank(1, 2).code == 0

"""Dividing a run among ranks, within one process. test_processes.py has real launchers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalt_eval.answers.ranks import ALONE, Rank
from dalt_eval.answers.workspace import open_workspace
from dalt_eval.base.ensembles import KNOWN_MODELS, PUBLISHED
from simulators.stand_ins import write_empty_model


@given(st.lists(st.floats(1, 3_000), min_size=1, max_size=12), st.integers(1, 30))
def test_every_recording_of_every_model_falls_to_one_rank_and_none_is_idle(costs, count):
    shares = [Rank(index, count).shares(costs) for index in range(count)]
    done = [(m, r) for share in shares for m, part in share.items() for r in range(50)[part]]
    assert sorted(done) == [(model, r) for model in range(len(costs)) for r in range(50)]
    assert all(shares)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_twelve_models_are_balanced_by_cost(count):
    costs = [KNOWN_MODELS[name].gflop_per_trial for name in PUBLISHED]
    loads = [sum(costs[m] for m in Rank(index, count).shares(costs)) for index in range(count)]
    assert max(loads) <= 1.25 * sum(costs) / count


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


@pytest.mark.parametrize("count", [2, 5])
def test_ranks_give_one_report_with_the_single_processs_answers(bench, fake, as_rank, count):
    models = ["--models", write_empty_model(bench.model.with_name("other"), b"other")]
    for n_heard in (48, 48):  # the second time, there is nothing to do
        outcomes = [as_rank(index, count, *models) for index in reversed(range(count))]
        assert [(o.code, "Signature" in o.out) for o in outcomes] == [(0, False)] * (count - 1) + [
            (0, True)
        ]
        assert fake.n_heard == n_heard
    bench.take("--name", "single", *models)
    together, single = (bench.table("answers", name) for name in ("system", "single"))
    assert together.drop(columns="condition").equals(single.drop(columns="condition"))
    assert sorted(path.name for path in bench.results.rglob("*.db")) == ["single.db", "system.db"]


def test_a_dead_ranks_answers_are_kept_for_any_number_of_ranks(bench, fake, as_rank):
    def die(requests):
        if fake.batches:
            raise KeyboardInterrupt

    fake.before_batch = die
    as_rank(0, 2, "--batch-size", 5)
    fake.before_batch = lambda requests: None
    assert "run the command again" in as_rank(1, 2).err
    assert "7 answers of 24 to go" in bench.take("--skip-asr").err
    assert sum("Signature" in as_rank(index, 3).out for index in range(3)) == 1
    assert fake.n_heard == 24


def test_only_the_other_ranks_of_a_launch_may_join_it(bench, as_rank):
    with open_workspace(bench.results / "system.db", Rank(0, 2)):
        for index, count in ((0, 1), (0, 2), (1, 3)):
            assert "Another run" in as_rank(index, count).err
        assert as_rank(1, 2).code == 0

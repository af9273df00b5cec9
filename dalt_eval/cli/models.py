"""The commands about models: `models`, `fetch models`, `doctor` and `run-eval`."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base import places
from dalt_eval.base.choices import Dtype, Missing, Scoring
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.cli import fetch
from dalt_eval.cli.parsing import (
    SCORING_HELP,
    App,
    BatchSizeOption,
    CsvOption,
    DeviceOption,
    DtypeOption,
    ModelsOption,
    OverwriteOption,
    examples,
    panel_from,
)

app = App()


@app.command("models", epilog=examples("dalt models"))
def list_models(csv: CsvOption = None) -> None:
    """List the known models, and which are downloaded."""
    from dalt_eval.asr.panel import known_models
    from dalt_eval.base.ensembles import ENSEMBLES
    from dalt_eval.cli.printing import say, show

    show(known_models(), csv=csv)
    say("`ear` comes with the package, and gives a human estimate for English in seconds.")
    say("The ensemble `open` is `published` without the gated model.")
    say(f"The ensemble `lean`, for a CPU, is {' and '.join(ENSEMBLES['lean'])}.")
    say("`dalt ensembles` shows what each ensemble costs, and how well it predicts listeners.")


@fetch.app.command(
    "models",
    epilog=examples(
        "dalt fetch models --models lean", "dalt fetch models --models openai/whisper-base"
    ),
)
def fetch_models(models: ModelsOption = None, csv: CsvOption = None) -> None:
    """Download ASR models, so that a run needs no network."""
    from dalt_eval.asr.panel import Panel
    from dalt_eval.cli.printing import progress_bars, show

    with progress_bars() as progress:
        fetched = Panel(models or "published").fetch(progress)
    show(fetched, csv=csv)


@app.command(
    epilog=examples("dalt doctor --models small", "dalt doctor --models lean --device cpu")
)
def doctor(
    models: ModelsOption = None,
    device: DeviceOption = "auto",
    dtype: DtypeOption = Dtype.AUTO,
    csv: CsvOption = None,
) -> None:
    """Check the device, and each model on clean speech."""
    from dalt_eval.cli.printing import progress_bars, say, show
    from dalt_eval.doctor import environment, examine

    panel = panel_from(models, device, dtype)
    for name, value in environment(panel).items():
        say(f"{name}: {value}")
    say()
    with progress_bars() as progress:
        checks = examine(panel, progress)
    show(checks[["model", "check", "passed", "found"]], csv=csv)
    if n_failed := int((~checks["passed"]).sum()):
        raise DaltError(f"{counted(n_failed, 'check')} failed. Do not rely on those models.")
    say("All checks passed.")


@app.command(
    "run-eval",
    epilog=examples(
        "dalt run-eval --models openai/whisper-tiny", "dalt run-eval --models lean --carrier-phrase"
    ),
)
def run_eval(
    setting: Annotated[str | None, typer.Argument(hidden=True)] = None,
    models: ModelsOption = None,
    carrier_phrase: Annotated[
        bool, typer.Option(help="Use the recordings with each item's carrier phrase.")
    ] = False,
    study: Annotated[Path, typer.Option(metavar="DIR", help="The study's folder.")] = places.STUDY,
    database: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Where the answers are stored.", show_default="DIR/run_eval.db"
        ),
    ] = None,
    samples: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="An item list, or a folder of them.", show_default="DIR/samples"
        ),
    ] = None,
    carrier_metadata: Annotated[
        Path | None, typer.Option(metavar="CSV", help="The study's concat_metadata.csv.")
    ] = None,
    scoring: Annotated[
        Scoring, typer.Option(case_sensitive=False, help=SCORING_HELP)
    ] = Scoring.PUBLISHED,
    missing: Annotated[
        Missing,
        typer.Option(case_sensitive=False, help="What to do about a missing or unreadable file."),
    ] = Missing.STOP,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
    dtype: DtypeOption = Dtype.AUTO,
    batch_size: BatchSizeOption = None,
    csv: CsvOption = None,
) -> None:
    """Run models on the study's 2,006 listening items.

    The answers are stored in tables like the study's. Run `dalt fetch study --audio` first.
    """
    from dalt_eval.base.choices import Metric
    from dalt_eval.cli.printing import progress_bars, remark, say, show
    from dalt_eval.cli.study.mapping import show_against_study
    from dalt_eval.cli.take_output import describe_effort
    from dalt_eval.scores.result import remarks
    from dalt_eval.stats.voting import scores
    from dalt_eval.study.run_eval import database_path, run_eval

    # `--carrier-phrase with` and `--carrier-phrase without` work here as in the statistics
    # commands. The word after the flag arrives as the hidden argument `setting`.
    if setting and not (carrier_phrase and setting.lower() in ("with", "without")):
        raise DaltError(
            f"Unexpected {setting!r}. Run once with --carrier-phrase, and once without."
        )
    panel = panel_from(models, device, dtype, batch_size)
    with progress_bars() as progress:
        run = run_eval(
            panel,
            study=study,
            with_carrier=carrier_phrase and (setting or "with").lower() == "with",
            database=database,
            samples=samples,
            carrier_metadata=carrier_metadata,
            scoring=scoring,
            missing=missing,
            overwrite=overwrite,
            progress=progress,
        )
    remark(f"run-eval: {describe_effort(run.effort)}")
    table = scores(run.answers, Metric.HARD_VOTING, ["model", "condition"]).unstack()
    show(table.reset_index(), title=str(Metric.HARD_VOTING), csv=csv)
    if not run.plan.settings.carrier and scoring == Scoring.PUBLISHED:
        show_against_study(run)
    for note in remarks(run):
        say(note)
    say(f"Saved: {database_path(study, database)}")

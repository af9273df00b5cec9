"""`dalt voice train` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base import places
from dalt_eval.base.choices import Dtype, Visits
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, CsvOption, DeviceOption, DtypeOption, JobsOption, examples
from dalt_eval.cli.voice.options import (
    RATINGS,
    AcousticOption,
    ChannelOption,
    RatersOption,
    RetestOption,
    ScaleOption,
    SegmentsOption,
    VisitsOption,
)

if TYPE_CHECKING:
    from dalt_eval.base.progress import Progress
    from dalt_eval.voice.model.dataset import RatedVoices
    from dalt_eval.voice.model.measuring import Measuring
    from dalt_eval.voice.ratings import Ratings
    from dalt_eval.voice.recordings.visits import Visit

app = App()

CACHE = places.CACHE / "voice"
AudioOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR ...", help="The recordings.", show_default=str(places.PVQD)),
]
RatingsOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE ...", help="Their ratings.", show_default=str(places.PVQD)),
]
CacheOption = Annotated[Path, typer.Option(metavar="DIR", help="Where measurements are kept.")]
OnePerSpeakerOption = Annotated[
    bool,
    typer.Option(
        "--one-per-speaker",
        help="Each recording is of another person, so the ratings need no `speaker` column.",
        rich_help_panel=RATINGS,
    ),
]
METHOD = "The cross-validation"


@app.command(
    epilog=examples(
        "dalt voice train --audio clinic --ratings clinic.csv --adapt --output mine.safetensors"
    )
)
def train(
    audio: AudioOption = None,
    ratings: RatingsOption = None,
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="The model file to write.")
    ] = places.DATA / "voice_model.safetensors",
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Fit the shipped model to the ratings; 20 are enough.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    credit: Annotated[
        str, typer.Option(metavar="TEXT", help="Names the data; printed with every prediction.")
    ] = "",
    scale: ScaleOption = None,
    raters: RatersOption = None,
    retest: RetestOption = False,
    one_per_speaker: OnePerSpeakerOption = False,
    visits: VisitsOption = Visits.FILE,
    segments: SegmentsOption = None,
    channel: ChannelOption = None,
    acoustic_only: AcousticOption = False,
    cache: CacheOption = CACHE,
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
    csv: CsvOption = None,
) -> None:
    """Train or adapt a model on your own rated recordings."""
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.voice import training
    from dalt_eval.voice.model.dataset import MIN_SPEAKERS, with_copies
    from dalt_eval.voice.model.measuring import Measuring
    from dalt_eval.voice.model_file import read_model, write_model
    from dalt_eval.voice.recordings.visits import find_visits

    if output.exists() and not overwrite:
        raise DaltError(f"{output} exists. Choose another --output, or pass --overwrite.")
    settings = Measuring(acoustic_only, cache, jobs, device, dtype)
    shipped = read_model().set_up(settings)[0]
    rated = _read_ratings(audio, ratings, scale, raters, retest, needs_speakers=not one_per_speaker)
    found = find_visits(audio or [places.PVQD], visits, segments, channel)
    with printing.progress_bars() as progress:
        data = _load(found, rated, settings, MIN_SPEAKERS, progress)
        training.check_ratings_fit(data, shipped)
        if adapt:
            trained = training.adapt_model(shipped, data, credit)
        else:
            trained = training.train_model(with_copies(data, settings, progress), credit)
    write_model(output, trained.model)
    title = "The 90% interval around a rating in the middle of each scale"
    printing.show(trained.model.middle_intervals(), title=title, csv=csv, digits=1)
    summary.show_errors(training.compare_errors(data, shipped, None if adapt else trained))
    printing.say(f"Wrote {output}. Use it with `dalt voice predict --model`.")


@app.command(
    epilog=examples(
        "dalt voice evaluate --audio clinic --ratings clinic.csv --model shipped",
        "dalt voice evaluate --audio clinic --ratings clinic.csv --output-folder results",
    )
)
def evaluate(
    audio: AudioOption = None,
    ratings: RatingsOption = None,
    output_folder: Annotated[
        Path, typer.Option(metavar="DIR", help="For the tables and figures.")
    ] = places.DATA / "voice_evaluation",
    model: Annotated[
        Path | None,
        typer.Option(metavar="shipped|FILE", help="Score this finished model, and train none."),
    ] = None,
    scale: ScaleOption = None,
    raters: RatersOption = None,
    retest: RetestOption = False,
    one_per_speaker: OnePerSpeakerOption = False,
    visits: VisitsOption = Visits.FILE,
    segments: SegmentsOption = None,
    channel: ChannelOption = None,
    acoustic_only: AcousticOption = False,
    shuffles: Annotated[
        int,
        typer.Option(
            min=1, max=100, help="How often the five folds are drawn anew.", rich_help_panel=METHOD
        ),
    ] = 3,
    splits: Annotated[
        int,
        typer.Option(
            min=1, max=200, help="The number of random splits for GRBAS.", rich_help_panel=METHOD
        ),
    ] = 20,
    hchd_confidence: Annotated[
        float,
        typer.Option(
            min=0, max=1, help="Confidence c* counts as high from here.", rich_help_panel=METHOD
        ),
    ] = 0.5,
    hchd_disagreement: Annotated[
        float,
        typer.Option(
            min=0, max=1, help="Disagreement D counts as high from here.", rich_help_panel=METHOD
        ),
    ] = 0.5,
    sd_over_all_ratings: Annotated[
        bool,
        typer.Option(
            "--sd-over-all-ratings",
            help="Take D from all ratings, not from each rater's mean.",
            rich_help_panel=METHOD,
        ),
    ] = False,
    shuffle_labels: Annotated[
        bool,
        typer.Option(
            "--shuffle-labels",
            help="A control: give each voice another's ratings.",
            rich_help_panel=METHOD,
        ),
    ] = False,
    cache: CacheOption = CACHE,
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
    csv: CsvOption = None,
) -> None:
    """Score a model on your ratings, or cross-validate several."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.cli.voice.evaluation_summary import show_evaluation
    from dalt_eval.voice.evaluation import evaluate as job
    from dalt_eval.voice.evaluation.metrics import Thresholds
    from dalt_eval.voice.evaluation.saving import claim_folder, save_evaluation
    from dalt_eval.voice.model.dataset import with_copies
    from dalt_eval.voice.model.measuring import Measuring
    from dalt_eval.voice.recordings.visits import find_visits

    settings = Measuring(acoustic_only, cache, jobs, device, dtype)
    thresholds = Thresholds(hchd_confidence, hchd_disagreement)
    validation = job.Validation(shuffles, splits, thresholds, sd_over_all_ratings, shuffle_labels)
    # Scoring a finished model needs no cross-validation folds, and so no speakers.
    needs_speakers = not (one_per_speaker or model)
    rated = _read_ratings(audio, ratings, scale, raters, retest, needs_speakers=needs_speakers)
    found = find_visits(audio or [places.PVQD], visits, segments, channel)
    claim_folder(output_folder)
    with printing.progress_bars() as progress:
        if model:
            finished, settings = summary.load(model).set_up(settings)
            data = _load(found, rated, settings, job.MIN_SPEAKERS_SCORED, progress)
            evaluation = job.evaluate_model(finished, data, validation, progress=progress)
        else:
            data = _load(found, rated, settings, job.MIN_SPEAKERS_TESTED, progress)
            data = with_copies(data, settings, progress)
            evaluation = job.evaluate(data, validation, jobs=jobs, progress=progress)
    save_evaluation(evaluation, output_folder)
    if csv:
        write_csv(csv, evaluation.tables["regression"])
    show_evaluation(evaluation)
    if model:
        printing.say("These figures flatter the model if it was trained on these recordings.")
    printing.say(f"Every metric, prediction and figure is in {output_folder}.")


def _read_ratings(
    audio: list[Path] | None,
    paths: list[Path] | None,
    scale: str | None,
    raters: list[str] | None,
    retest: bool,
    *,
    needs_speakers: bool,
) -> "Ratings":
    from dalt_eval.cli.voice.output import describe_ratings
    from dalt_eval.voice.model.dataset import check_speakers_named
    from dalt_eval.voice.ratings import read_ratings

    if not (audio and paths) and not places.PVQD.is_dir():
        raise DaltError("Pass --audio and --ratings, or run `dalt fetch pvqd` to use PVQD.")
    ratings = read_ratings(paths or [places.PVQD], scale, raters or (), retest=retest)
    describe_ratings(ratings)
    if needs_speakers:
        check_speakers_named(ratings)
    return ratings


def _load(
    visits: list["Visit"],
    ratings: "Ratings",
    settings: "Measuring",
    min_speakers: int,
    progress: "Progress",
) -> "RatedVoices":
    from dalt_eval.cli.printing import remark, say
    from dalt_eval.voice.model.dataset import load_rated_voices

    data = load_rated_voices(visits, ratings, settings, min_speakers, progress)
    for line in data.remarks:
        remark(line)
    say(f"Using {len(data.speakers):,} recordings of {len(set(data.speakers)):,} speakers.")
    say()
    return data

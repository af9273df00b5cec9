"""`dalt voice train` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base import places
from dalt_eval.base.choices import Dtype, Visits
from dalt_eval.base.errors import DaltError
from dalt_eval.cli.parsing import App, CsvOption, DeviceOption, DtypeOption, JobsOption
from dalt_eval.cli.voice.predicting import AcousticOption, SegmentsOption, VisitsOption
from dalt_eval.cli.voice.ratings import RatersOption, ScaleOption, read_and_describe

if TYPE_CHECKING:
    from dalt_eval.base.progress import Progress
    from dalt_eval.voice.model.dataset import RatedVoices
    from dalt_eval.voice.model.measuring import Measuring
    from dalt_eval.voice.model.visits import Visit
    from dalt_eval.voice.ratings import Ratings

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


@app.command()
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
    visits: VisitsOption = Visits.FILE,
    segments: SegmentsOption = None,
    acoustic_only: AcousticOption = False,
    cache: CacheOption = CACHE,
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
    csv: CsvOption = None,
) -> None:
    """Train a model for `predict --model` on your own rated recordings."""
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.voice import training
    from dalt_eval.voice.model.dataset import MIN_SPEAKERS, with_copies
    from dalt_eval.voice.model.measuring import Measuring
    from dalt_eval.voice.model_file import read_model, write_model

    if output.exists() and not overwrite:
        raise DaltError(f"{output} exists. Choose another --output, or pass --overwrite.")
    settings = Measuring(acoustic_only, cache, jobs, device, dtype)
    shipped = read_model().set_up(settings)[0]
    read = _read(audio, ratings, scale, raters, visits, segments)
    with printing.progress_bars() as progress:
        data = _load(*read, settings, MIN_SPEAKERS, progress)
        if adapt:
            trained = training.adapt_model(shipped, data, credit)
        else:
            trained = training.train_model(with_copies(data, settings, progress), credit)
    write_model(output, trained.model)
    title = "The 90% interval around a rating in the middle of each scale"
    printing.show(trained.model.middle_intervals(), title=title, csv=csv, digits=1)
    summary.show_errors(training.compare_errors(data, shipped, None if adapt else trained))
    printing.say(f"Wrote {output}. Use it with `dalt voice predict --model`.")


@app.command()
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
    visits: VisitsOption = Visits.FILE,
    segments: SegmentsOption = None,
    acoustic_only: AcousticOption = False,
    shuffles: Annotated[int, typer.Option(min=1, max=100, help="Of the five folds.")] = 3,
    splits: Annotated[int, typer.Option(min=1, max=200, help="Random splits for GRBAS.")] = 20,
    hchd_confidence: Annotated[float, typer.Option(min=0, max=1, help="High from this c*.")] = 0.5,
    hchd_disagreement: Annotated[float, typer.Option(min=0, max=1, help="High from this D.")] = 0.5,
    sd_over_all_ratings: Annotated[
        bool, typer.Option("--sd-over-all-ratings", help="Not over each rater's mean.")
    ] = False,
    shuffle_labels: Annotated[
        bool, typer.Option("--shuffle-labels", help="A control: give each voice another's ratings.")
    ] = False,
    cache: CacheOption = CACHE,
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
    csv: CsvOption = None,
) -> None:
    """Score a finished model on your ratings, or cross-validate the published models and ours."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.cli.voice.evaluation_summary import show_evaluation
    from dalt_eval.voice.evaluation import evaluate as job
    from dalt_eval.voice.evaluation.metrics import Thresholds
    from dalt_eval.voice.evaluation.saving import claim_folder, save_evaluation
    from dalt_eval.voice.model.dataset import with_copies
    from dalt_eval.voice.model.measuring import Measuring

    settings = Measuring(acoustic_only, cache, jobs, device, dtype)
    thresholds = Thresholds(hchd_confidence, hchd_disagreement)
    validation = job.Validation(shuffles, splits, thresholds, sd_over_all_ratings, shuffle_labels)
    read = _read(audio, ratings, scale, raters, visits, segments)
    claim_folder(output_folder)
    with printing.progress_bars() as progress:
        if model:
            finished, settings = summary.load(model).set_up(settings)
            data = _load(*read, settings, job.MIN_SPEAKERS_SCORED, progress)
            evaluation = job.evaluate_model(finished, data, validation, progress=progress)
        else:
            data = _load(*read, settings, job.MIN_SPEAKERS_TESTED, progress)
            data = with_copies(data, settings, progress)
            evaluation = job.evaluate(data, validation, jobs=jobs, progress=progress)
    save_evaluation(evaluation, output_folder)
    if csv:
        write_csv(csv, evaluation.tables["regression"])
    show_evaluation(evaluation)
    if model:
        printing.say("These figures flatter the model if it was trained on these recordings.")
    printing.say(f"Every metric, prediction and figure is in {output_folder}.")


def _read(
    audio: list[Path] | None,
    ratings: list[Path] | None,
    scale: str | None,
    raters: list[str] | None,
    visits: Visits,
    segments: Path | None,
) -> tuple[list["Visit"], "Ratings"]:
    from dalt_eval.voice.model.visits import find_visits

    if not (audio and ratings) and not places.PVQD.is_dir():
        raise DaltError("Pass --audio and --ratings, or run `dalt fetch pvqd` to use PVQD.")
    read = read_and_describe(ratings or [places.PVQD], scale, raters)
    return find_visits(audio or [places.PVQD], visits, segments), read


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
    if not ratings.recordings["speaker"].any():
        say("Each counts as a speaker of its own; if one has several, add a `speaker` column.")
    say()
    return data

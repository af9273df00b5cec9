"""`dalt voice evaluate`, `train` and `predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dalt_eval.base import places
from dalt_eval.base.choices import Dtype
from dalt_eval.base.errors import DaltError, counted, listing
from dalt_eval.cli.parsing import App, CsvOption, DeviceOption, DtypeOption, JobsOption
from dalt_eval.cli.voice.ratings import RatersOption, ScaleOption, read_and_describe

if TYPE_CHECKING:
    from dalt_eval.base.progress import Progress
    from dalt_eval.voice.model.dataset import RatedVoices
    from dalt_eval.voice.model.measuring import Measuring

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
SegmentsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Where the tasks are: file, task (vowel or sentence), start and end in seconds.",
        show_default="found automatically",
    ),
]
AcousticOption = Annotated[
    bool, typer.Option("--acoustic-only", help="Without the encoder: no download and no torch.")
]
CacheOption = Annotated[Path, typer.Option(metavar="DIR", help="Where measurements are kept.")]


@app.command()
def predict(
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO...", help="Recordings, or folders of them.")
    ],
    acoustic_only: AcousticOption = False,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="From `dalt voice train`.", show_default="PVQD's"),
    ] = None,
    segments: SegmentsOption = None,
    jobs: JobsOption = None,
    device: DeviceOption = "cpu",
    dtype: DtypeOption = Dtype.AUTO,
    csv: CsvOption = None,
) -> None:
    """Rate recordings on the CAPE-V and GRBAS scales, as a panel of clinicians would."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice import summary
    from dalt_eval.voice import prediction
    from dalt_eval.voice.model.measuring import Measuring
    from dalt_eval.voice.model_file import SHIPPED_MODEL, read_model

    loaded = read_model(model or SHIPPED_MODEL)
    settings = Measuring(acoustic_only, jobs=jobs, device=device, dtype=dtype)
    with printing.progress_bars() as progress:
        result = prediction.predict(audio, loaded, settings, segments=segments, progress=progress)
    if csv:
        write_csv(csv, result.table)
    summary.show_ratings(result.table, loaded, is_shipped=model is None)
    if result.refusals:
        lines = [f"{refusal.file}: {refusal.reason}" for refusal in result.refusals]
        headline = f"{counted(len(lines), 'file')} of {len(result.table):,} could not be rated"
        raise DaltError(listing(headline, lines))


@app.command()
def train(
    audio: AudioOption = None,
    ratings: RatingsOption = None,
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="The model file to write.")
    ] = places.DATA / "voice_model.safetensors",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    credit: Annotated[
        str, typer.Option(metavar="TEXT", help="Names the data; printed with every prediction.")
    ] = "",
    scale: ScaleOption = None,
    raters: RatersOption = None,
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
    from dalt_eval.voice.model.dataset import train_model
    from dalt_eval.voice.model.measuring import Measuring
    from dalt_eval.voice.model.predictor import MIN_SPEAKERS
    from dalt_eval.voice.model_file import write_model

    if output.exists() and not overwrite:
        raise DaltError(f"{output} exists. Choose another --output, or pass --overwrite.")
    settings = Measuring(acoustic_only, cache, jobs, device, dtype)
    with printing.progress_bars() as progress:
        data = _load(audio, ratings, scale, raters, segments, settings, MIN_SPEAKERS, progress)
    model = train_model(data, credit)
    write_model(output, model)
    title = "The 90% interval around a rating in the middle of each scale"
    printing.show(model.middle_intervals(), title=title, csv=csv, digits=1)
    printing.say(f"Wrote {output}. `dalt voice evaluate` measures how well such a model does.")


@app.command()
def evaluate(
    audio: AudioOption = None,
    ratings: RatingsOption = None,
    output_folder: Annotated[
        Path, typer.Option(metavar="DIR", help="For the tables and figures.")
    ] = places.DATA / "voice_evaluation",
    scale: ScaleOption = None,
    raters: RatersOption = None,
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
    """Cross-validate the published models and ours, against the panel and against one clinician."""
    from dalt_eval.base.files import write_csv
    from dalt_eval.cli import printing
    from dalt_eval.cli.voice.evaluation_summary import show_evaluation
    from dalt_eval.voice.evaluation import evaluate as job
    from dalt_eval.voice.evaluation.metrics import Thresholds
    from dalt_eval.voice.evaluation.saving import claim_folder, save_evaluation
    from dalt_eval.voice.model.measuring import Measuring

    settings = Measuring(acoustic_only, cache, jobs, device, dtype)
    thresholds = Thresholds(hchd_confidence, hchd_disagreement)
    validation = job.Validation(shuffles, splits, thresholds, sd_over_all_ratings, shuffle_labels)
    claim_folder(output_folder)
    with printing.progress_bars() as progress:
        data = _load(
            audio, ratings, scale, raters, segments, settings, job.MIN_SPEAKERS_TESTED, progress
        )
        evaluation = job.evaluate(data, validation, jobs=jobs, progress=progress)
    save_evaluation(evaluation, output_folder)
    if csv:
        write_csv(csv, evaluation.tables["regression"])
    show_evaluation(evaluation)
    printing.say(f"Every metric, prediction and figure is in {output_folder}.")


def _load(
    audio: list[Path] | None,
    ratings: list[Path] | None,
    scale: str | None,
    raters: list[str] | None,
    segments: Path | None,
    settings: "Measuring",
    min_speakers: int,
    progress: "Progress",
) -> "RatedVoices":
    from dalt_eval.cli.printing import remark, say
    from dalt_eval.voice.model.dataset import load_rated_voices

    if not (audio and ratings) and not places.PVQD.is_dir():
        raise DaltError("Pass --audio and --ratings, or run `dalt fetch pvqd` to use PVQD.")
    read = read_and_describe(ratings or [places.PVQD], scale, raters)
    audio = audio or [places.PVQD]
    data = load_rated_voices(audio, read, settings, segments, min_speakers, progress)
    for line in data.remarks:
        remark(line)
    say(f"Using {len(data.speakers):,} recordings of {len(set(data.speakers)):,} speakers.")
    if not read.recordings["speaker"].any():
        say("Each counts as a speaker of its own; if one has several, add a `speaker` column.")
    say()
    return data

"""Time `take-the-test` and the published method on real weights, then run `benchmarks.waits`.

    uv run --group peers python -m benchmarks.speed [--audio FOLDER --design CSV] [--models ...]

Each recording gives one trial, and loading is timed apart. The default is the bundled rhyme set.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import pandas as pd
import torch

from benchmarks import waits
from benchmarks.commands import run_dalt
from dalt_backends.checkpoint import Checkpoint, download, locate
from dalt_backends.contract import Options, Request
from dalt_backends.hardware import describe, pick_dtype
from dalt_backends.layers.kernels import Linear
from dalt_backends.reference import load_reference
from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS
from dalt_eval.cli.printing import say, show
from dalt_eval.resources import RHYME_AUDIO, RHYME_DESIGN
from dalt_eval.systems.mcadams import anonymize_files
from dalt_eval.trials.clips import read_clip
from dalt_eval.trials.columns import REQUIRED
from dalt_eval.trials.design import read_design
from dalt_eval.trials.matching import Recording

# For each model, how many recordings are timed by the published method, exactly, and with --fast.
SIZES = {
    "openai/whisper-base": (6, 48, 573),
    "openai/whisper-small": (3, 16, 256),
    "openai/whisper-large-v3-turbo": (2, 8, 64),
    "facebook/wav2vec2-base-960h": (16, 128, 0),
}

type Row = dict[str, object]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--audio", type=Path, default=RHYME_AUDIO)
    parser.add_argument("--design", type=Path, default=RHYME_DESIGN)
    parser.add_argument("--models", nargs="*", default=list(SIZES))
    parser.add_argument("--no-waits", action="store_true", help="time the models only")
    given = parser.parse_args()
    trials = read_design(given.design).trials.drop_duplicates("recording")
    trials = trials.sample(frac=1, random_state=0)
    say(f"{describe('cpu')}, {pick_dtype('cpu')}; torch {torch.__version__}\n")
    for model in given.models:
        table = pd.DataFrame(_rows(download(locate(model)), given.audio, trials))
        table.insert(3, "speed-up", table["s a trial"].iloc[0] / table["s a trial"])
        show(table, title=model)
    if not given.no_waits:
        waits.main()


def _rows(checkpoint: Checkpoint, audio: Path, trials: pd.DataFrame) -> Iterator[Row]:
    n_published, n_exact, n_fast = SIZES.get(checkpoint.name, (3, 16, 64))
    requests = []
    for trial in trials[:n_published].itertuples():
        clip = read_clip(Recording(trial.filename, audio / trial.filename), DEFAULT_LEVEL_DBFS)
        requests.append(Request(clip.samples, (trial.target, trial.alternative)))
    yield {
        "method": "published",
        "trials": n_published,
        "s a trial": _published(checkpoint, requests),
    }

    yield {"method": "exact"} | _take_the_test(checkpoint, audio, trials[:n_exact], [])
    if checkpoint.family.has_fast_path:
        yield {"method": "--fast"} | _take_the_test(checkpoint, audio, trials[:n_fast], ["--fast"])
        # Damaged speech has more close calls, which `--fast` scores again exactly.
        with tempfile.TemporaryDirectory() as folder:
            anonymize_files(audio, Path(folder), seed=0)
            on_mcadams = _take_the_test(checkpoint, Path(folder), trials[:n_fast], ["--fast"])
        yield {"method": "--fast, McAdams speech"} | on_mcadams
    if checkpoint.family.name == "whisper":
        yield {"method": "arithmetic limit", "trials": 1, "s a trial": _limit(checkpoint)}
        if find_spec("ctranslate2"):
            seconds = _ctranslate2(checkpoint, requests)
            yield {
                "method": "CTranslate2 int8, encoder",
                "trials": n_published,
                "s a trial": seconds,
            }


def _published(checkpoint: Checkpoint, requests: Sequence[Request]) -> float:
    reference = load_reference(checkpoint, Options())
    return _time_each(lambda request: reference.choose(request.samples, *request.texts), requests)


def _take_the_test(
    checkpoint: Checkpoint, audio: Path, trials: pd.DataFrame, options: Sequence[str]
) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        trials[list(REQUIRED)].to_csv(design := Path(folder, "design.csv"), index=False)
        given = ["--audio-folder", audio, "--design", design, "--output-folder", folder]
        given += ["--models", checkpoint.name, "--device", "cpu", "--json", *options]
        cost = run_dalt("take-the-test", *given)
    effort = json.loads(cost.output)["effort"]
    return {
        "trials": effort["n_new"],
        "s a trial": effort["scoring_seconds"] / effort["n_new"],
        "loading, s": effort["loading_seconds"],
        "whole command, s": cost.wall_seconds,
        "peak, GB": cost.peak_megabytes / 1024,
    }


def _time_each[T](
    job: Callable[[T], object], inputs: Sequence[T], sum_up: Callable = fmean
) -> float:
    job(inputs[0])  # an untimed first call warms up the kernels
    seconds = []
    for item in inputs:
        started = time.perf_counter()
        job(item)
        seconds.append(time.perf_counter() - started)
    return sum_up(seconds)


@torch.inference_mode()
def _limit(checkpoint: Checkpoint) -> float:
    """The seconds that Whisper's encoder would take at this processor's best matrix rate."""
    config, dtype = checkpoint.read_json("config.json"), getattr(torch, pick_dtype("cpu"))
    frames, width = config["max_source_positions"], config["d_model"]
    inner = config["encoder_ffn_dim"]
    operations_a_layer = 2 * frames * width * (4 * width + 2 * inner + 2 * frames)
    product = Linear(torch.randn(5_120, 1_280).to(dtype), None)
    best_seconds = _time_each(product, [torch.randn(1_500, 1_280).to(dtype)] * 30, min)
    operations_a_second = 2 * 1_500 * 1_280 * 5_120 / best_seconds
    return config["encoder_layers"] * operations_a_layer / operations_a_second


def _ctranslate2(checkpoint: Checkpoint, requests: Sequence[Request]) -> float:
    """CTranslate2's seconds a clip. Only its encoder is timed, which is in its favour."""
    import ctranslate2
    from transformers import WhisperFeatureExtractor

    extract = WhisperFeatureExtractor.from_pretrained(checkpoint.folder)
    features = [extract(r.samples, sampling_rate=16_000, return_tensors="np") for r in requests]
    with tempfile.TemporaryDirectory() as folder:
        converter = ctranslate2.converters.TransformersConverter(str(checkpoint.folder))
        converter.convert(folder, quantization="int8", force=True)
        model = ctranslate2.models.Whisper(folder, intra_threads=torch.get_num_threads())
    return _time_each(
        lambda each: model.encode(ctranslate2.StorageView.from_array(each.input_features)), features
    )


if __name__ == "__main__":
    main()

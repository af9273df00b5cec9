"""`take-the-test --demo`: the bundled recordings, clean and anonymized."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dalt_backends.families.ear import EAR
from dalt_eval.asr.panel import Panel
from dalt_eval.base.errors import attributed
from dalt_eval.base.progress import no_progress
from dalt_eval.cli import take_output
from dalt_eval.cli.printing import progress_bars, say, say_verbatim, show
from dalt_eval.resources import DEMO_DESIGN, RHYME_AUDIO
from dalt_eval.scores.exports import to_json
from dalt_eval.scores.groups import ESTIMATE
from dalt_eval.scores.result import Result
from dalt_eval.stats.intervals import with_intervals
from dalt_eval.systems.mcadams import anonymize_files
from dalt_eval.systems.options import TakeOptions
from dalt_eval.take import take_tests
from dalt_eval.trials.design import RHYME

OWN_SYSTEM = """
To test your own system:
  uv run take-the-test --name mine --models ear --command "my-anonymizer {input} {output}\""""


def run_demo(ensemble: Panel, options: TakeOptions, folder: Path, as_json: bool) -> None:
    """The ensemble hears 36 words of each system, and then `ear` hears the whole rhyme set.

    The anonymized audio stays in the output folder, to be listened to.
    """
    anonymized = folder / "demo-mcadams_audio"
    ear = Panel(EAR, device=ensemble.requested_device)
    by_ensemble, by_ear = [], []
    with progress_bars() as progress:
        anonymize_files(RHYME_AUDIO, anonymized, seed=0, overwrite=True, progress=progress)
        for name, audio in (("demo-clean", RHYME_AUDIO), ("demo-mcadams", anonymized)):
            few_words = replace(options, name=name, design=DEMO_DESIGN)
            by_ensemble += take_tests(audio, ensemble, few_words, progress)
            all_words = TakeOptions(
                name=f"{name}-ear", design=RHYME, output_folder=folder, overwrite=options.overwrite
            )
            by_ear += take_tests(audio, ear, all_words, no_progress)
    if as_json:
        documents = [
            json.loads(to_json(result)) | {EAR: json.loads(to_json(of_ear))}
            for result, of_ear in zip(by_ensemble, by_ear, strict=True)
        ]
        say_verbatim(json.dumps(documents, indent=2))
        return
    take_output.print_results([_without_note_on_estimate(r) for r in by_ensemble], as_json)
    _print_estimates(by_ear)
    take_output.print_saved(by_ensemble + by_ear, folder)
    say(OWN_SYSTEM)


def _without_note_on_estimate(result: Result) -> Result:
    """36 words are too few for a human estimate, which needs no saying when one follows."""
    return replace(result, notes=tuple(n for n in result.notes if n != result.estimator.note))


def _print_estimates(results: list[Result]) -> None:
    overall = pd.concat([result.estimates[:1] for result in results], ignore_index=True)
    table = pd.DataFrame(
        {
            "system": [result.name.removesuffix("-ear") for result in results],
            "ASR score": with_intervals(overall[["ASR_score", "ASR_low", "ASR_high"]]),
            "human estimate": with_intervals(overall[ESTIMATE]),
        }
    )
    n_trials = len(results[0].run.plan.trials)
    show(table, title=f"\nWhat listeners would score, from the model {EAR} on {n_trials} trials:")
    for note in attributed({result.name: [result.estimator.note] for result in results}):
        say(note)

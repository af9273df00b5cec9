"""`take-the-test --demo`: the bundled recordings, clean and anonymized."""

from dataclasses import replace
from pathlib import Path

from dalt_eval.asr.panel import Panel
from dalt_eval.cli import take_output
from dalt_eval.cli.printing import progress_bars, say
from dalt_eval.resources import DEMO_DESIGN, RHYME_AUDIO
from dalt_eval.systems.mcadams import anonymize_files
from dalt_eval.systems.options import TakeOptions
from dalt_eval.take import take_tests

OWN_SYSTEM = """
To test your own system:
  uv run take-the-test --name mine --models ear --command "my-anonymizer {input} {output}"
or, if you have its output for the DALT's recordings already:
  uv run take-the-test --name mine --models ear --audio-folder path/to/output"""


def run_demo(ensemble: Panel, options: TakeOptions, folder: Path, as_json: bool) -> None:
    """The anonymized audio stays in the output folder, to be listened to."""
    audio = {"demo-clean": RHYME_AUDIO, "demo-mcadams": folder / "demo-mcadams_audio"}
    results = []
    with progress_bars() as progress:
        anonymize_files(
            RHYME_AUDIO, audio["demo-mcadams"], seed=0, overwrite=True, progress=progress
        )
        for name, recordings in audio.items():
            few_words = replace(options, name=name, design=DEMO_DESIGN)
            results += take_tests(recordings, ensemble, few_words, progress)
    take_output.print_results(results, as_json)
    take_output.print_saved(results, folder)
    if not as_json:
        say(OWN_SYSTEM)

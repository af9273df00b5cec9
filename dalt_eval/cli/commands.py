"""All the commands of `dalt`, and the jobs under which `dalt --help` lists them."""

from dalt_eval.cli import corpus, fetch, listening, models, report, results, take, voice
from dalt_eval.cli.parsing import App, CommandList
from dalt_eval.cli.study import statistics

JOBS = {
    "Test a system": ["take-the-test", "compare", "report", "anonymize", "words", "export-kaldi"],
    "Ask listeners of your own": ["listening-test", "fit-mapping"],
    "The published study of Ménestrel et al., which validated the method": [
        "correlate",
        "figures",
        "ensembles",
        "check-study",
        "run-eval",
        "steiger",
        "split-half",
        "calibration",
        "listeners",
    ],
    "Clinical voice quality": ["voice"],
    "Set up": ["fetch", "models", "doctor"],
}


class _GroupedByJob(CommandList):
    def titled_lists(self) -> dict[str, list[str]]:
        return JOBS


app = App(
    "Measure how intelligible processed speech is, by having speech recognizers take the "
    "Diagnostic Alliteration Test (DALT); and rate clinical voice quality.",
    cls=_GroupedByJob,
    epilog="`dalt COMMAND --help` has each command's options and an example.",
)
for module in (take, results, report, models, corpus, statistics):
    app.add_typer(module.app)
app.add_typer(listening.app, name="listening-test")
app.add_typer(fetch.app, name="fetch")
app.add_typer(voice.app, name="voice")

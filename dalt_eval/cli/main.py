"""The two console scripts."""

import io
import os
import signal
import sys
import threading
from collections.abc import Sequence

from dalt_eval.base.errors import DaltError, ShareDone
from dalt_eval.cli import corpus, fetch, listening, models, results, take, voice
from dalt_eval.cli.parsing import App
from dalt_eval.cli.study import statistics

app = App("Intelligibility of anonymized speech by forced-choice ASR, and clinical voice quality.")
for group in (take, results, models, corpus, statistics):
    app.add_typer(group.app)
app.add_typer(listening.app, name="listening-test")
app.add_typer(fetch.app, name="fetch")
app.add_typer(voice.app, name="voice")


def dalt(arguments: Sequence[str] | None = None) -> None:
    _run(app, arguments)


def take_the_test(arguments: Sequence[str] | None = None) -> None:
    _run(take.app, arguments)


def _run(commands: App, arguments: Sequence[str] | None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # A time limit's SIGTERM then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    usual_hook, sys.unraisablehook = sys.unraisablehook, _stop_again
    try:
        commands(args=arguments)
    except ShareDone as done:
        print(done, file=sys.stderr)
        sys.exit(0)
    except (DaltError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        sys.unraisablehook = usual_hook


def _stop_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what is raised while it frees an object, and a signal may arrive just then."""
    if lost.exc_type not in (KeyboardInterrupt, SystemExit):
        sys.__unraisablehook__(lost)
        return
    number = signal.SIGINT if lost.exc_type is KeyboardInterrupt else signal.SIGTERM
    later = threading.Timer(0.1, os.kill, (os.getpid(), number))  # once this hook has returned
    later.daemon = True
    later.start()

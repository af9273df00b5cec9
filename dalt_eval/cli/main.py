"""The two console scripts. Each imports its commands only once it is ready for a Ctrl-C."""

import gc
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence

from dalt_eval.base.errors import DaltError, ShareDone

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)  # Ctrl-C, and a scheduler's time limit
# Python looks for garbage after this many new objects. At its default of 2,000, a command spends
# a fifth of its start-up walking over the objects of pandas and torch.
OBJECTS_A_COLLECTION = 100_000


def dalt(arguments: Sequence[str] | None = None) -> None:
    _run("dalt_eval.cli.commands", arguments)


def take_the_test(arguments: Sequence[str] | None = None) -> None:
    _run("dalt_eval.cli.take", arguments)


def _run(module: str, arguments: Sequence[str] | None) -> None:
    """Run a module's `app`, and turn an error or a stop into a message and an exit status."""
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    gc.set_threshold(OBJECTS_A_COLLECTION)
    # A system's name may hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    usual_handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, handler in usual_handlers.items():
        # A signal that is ignored stays ignored, as a shell wants for a background job.
        if handler != signal.SIG_IGN:
            signal.signal(number, stop)
    usual_hook, sys.unraisablehook = sys.unraisablehook, _repeat_lost_stop
    try:
        importlib.import_module(module).app(args=arguments)
    except Exception as error:
        # A library that is interrupted while it loads may turn the stop into an error of its own.
        if received:
            sys.exit(128 + received[0])
        if isinstance(error, ShareDone):
            print(error, file=sys.stderr)
            sys.exit(0)
        if isinstance(error, DaltError | OSError):
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(1)
        raise
    finally:
        sys.unraisablehook = usual_hook
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)


def _repeat_lost_stop(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that is raised while it frees an object.

    If that exception came from a stop signal, send the signal again once this hook has returned.
    """
    stop = lost.exc_value
    if not isinstance(stop, SystemExit) or stop.code not in [128 + n for n in STOP_SIGNALS]:
        sys.__unraisablehook__(lost)
        return
    later = threading.Timer(0.1, os.kill, (os.getpid(), int(stop.code) - 128))
    later.daemon = True
    later.start()

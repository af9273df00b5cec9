"""The options of a test, as the command and the Python interface share them."""

from dataclasses import dataclass
from pathlib import Path

from dalt_eval.base.audio import DEFAULT_LEVEL_DBFS
from dalt_eval.base.choices import Metric, Missing, Scoring
from dalt_eval.base.errors import DaltError
from dalt_eval.systems.function import AudioFunction
from dalt_eval.systems.series import Snrs, Values
from dalt_eval.trials.material import DesignInput, Subset


@dataclass(frozen=True, kw_only=True)
class TakeOptions:
    """The options of `take-the-test`, which its `--help` explains."""

    name: str | None = None
    command: str | None = None
    # `system` is a Python function that is tested in place of a command.
    system: AudioFunction | None = None
    # `over` is the command's --sweep: a setting and its values.
    over: Values | None = None
    noise: Path | str | None = None
    snr: Snrs | None = None
    # Without an output folder, nothing is written.
    output_folder: Path | str | None = None
    design: DesignInput = None
    subset: Subset | None = None
    carrier: str | None = None
    language: str | None = None
    level_dbfs: float | str | None = DEFAULT_LEVEL_DBFS
    missing: Missing | str = Missing.STOP
    scoring: Scoring | str = Scoring.PUBLISHED
    metric: Metric | str = Metric.HARD_VOTING
    mapping: Path | str | None = None
    fast: bool = False
    overwrite: bool = False
    reuse_audio: bool = False
    jobs: int = 1
    timeout: float | None = None
    # The sample rate of audio that is given as arrays, and of a function's input and output.
    sample_rate: int | None = None

    @property
    def folder(self) -> Path | None:
        return None if self.output_folder is None else Path(self.output_folder)


def process_of(options: TakeOptions) -> str | AudioFunction | None:
    """The user's command or function, if there is one, once its options are known to fit it."""
    if options.command is not None and options.system is not None:
        raise DaltError("Give a `command` or a `system`, not both.")
    if options.command is None:
        if options.reuse_audio or options.jobs != 1 or options.timeout:
            raise DaltError("--reuse-audio, --jobs and --timeout need a --command.")
        if options.system is not None and not callable(options.system):
            raise DaltError("A `system` is a function. Give a command line as `command`.")
        if options.system is not None and not options.sample_rate:
            raise DaltError("Give the `sample_rate` at which the system takes and gives audio.")
        return options.system
    if options.folder is None:
        raise DaltError("A `command` needs an `output_folder` for its audio.")
    if options.jobs < 1 or (options.timeout is not None and not options.timeout > 0):
        raise DaltError("--jobs must be 1 or more, and --timeout above 0.")
    if options.jobs > 1 and "{input_dir}" in options.command:
        raise DaltError("With {input_dir} the program gets a whole folder. Leave out --jobs.")
    return options.command

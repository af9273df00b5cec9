"""What the commands share in reading their arguments, and in laying out their help."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from dalt_eval.base.arguments import user_facing
from dalt_eval.base.choices import Dtype, Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import note_input, refuse_if_input
from dalt_eval.base.names import AUDIO_SUFFIXES, check_unicode

if TYPE_CHECKING:
    from dalt_eval.asr.panel import Panel

OUTPUT_OPTIONS = ("csv", "output", "latex", "markdown", "plot")
# No output option writes a store, a workbook or audio, so a path with such a suffix is a slip.
NEVER_OUTPUTS = {".db", ".xlsx", *AUDIO_SUFFIXES}

MODELS_HELP = (
    "ear is bundled and takes seconds. published is the study's twelve models, for a GPU; open is "
    "the eleven that are not gated, and lean two that suit a laptop. small is three small ones. "
    "Hub ids and local folders work too."
)
METRIC_HELP = "How all the models' answers are added up into one score."
SCORING_HELP = "How one model chooses between the two words."
DEVICE_HELP = "auto, cpu or cuda:N."
DTYPE_HELP = "The models' number format. auto is bfloat16 where the hardware has it."
BATCH_SIZE_HELP = "Recordings that a model hears at a time."
FAST_HELP = "Run Whisper many times faster, with nearly the same answers."
OVERWRITE_HELP = "Ask the models again, even where their answers are stored."

CsvOption = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE", help="Also write the table, unrounded.")
]
MetricOption = Annotated[Metric, typer.Option(case_sensitive=False, help=METRIC_HELP)]
ModelsOption = Annotated[
    list[str] | None, typer.Option(metavar="A B ...", help=MODELS_HELP, show_default="published")
]
DeviceOption = Annotated[str, typer.Option(metavar="NAME", help=DEVICE_HELP)]
DtypeOption = Annotated[Dtype, typer.Option(case_sensitive=False, help=DTYPE_HELP)]
BatchSizeOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help=BATCH_SIZE_HELP, show_default="auto")
]
JobsOption = Annotated[
    int | None, typer.Option(min=1, help="Processes at once.", show_default="one a core")
]
FastOption = Annotated[bool | None, typer.Option("--fast/--no-fast", help=FAST_HELP)]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help=OVERWRITE_HELP)]


def examples(*commands: str) -> str:
    """The `epilog` of a command: one example to a line."""
    return "\n".join(commands)


def panel_from(
    models: list[str] | None, device: str, dtype: Dtype, batch_size: int | None = None
) -> "Panel":
    """The ensemble of a command. It loads one model at a time, and shares a launcher's work."""
    from dalt_eval.answers.ranks import Rank
    from dalt_eval.asr.panel import Panel

    return Panel(
        models or "published",
        device=device,
        dtype=dtype,
        batch_size=batch_size,
        keep_loaded=False,
        rank=Rank.from_environment(),
    )


class _ParsedCommand(TyperCommand):
    """A command whose list options take several values, and whose help has titled groups."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        list_flags = {flag for option in self.params if option.multiple for flag in option.opts}
        # Write `--models a b` as `--models a --models b`, which is how the parser takes a list.
        spelt_out: list[str] = []
        last_flag = None
        for argument in args:
            check_unicode(argument)
            if argument.startswith("-"):
                last_flag = argument.partition("=")[0]
            elif last_flag in list_flags and spelt_out[-1] != last_flag:
                spelt_out.append(str(last_flag))
            spelt_out.append(argument)
        self._refuse_repeats(ctx, spelt_out)
        try:
            return super().parse_args(ctx, list(spelt_out))
        except typer.BadParameter as error:
            if last_flag in list_flags and isinstance(error.param, TyperArgument):
                raise DaltError(
                    f"{last_flag} took the files after it too. Put them first."
                ) from error
            raise

    def _refuse_repeats(self, ctx: Any, args: list[str]) -> None:
        """The parser would keep the last value of a repeated option, and drop the rest unsaid."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and count > 1:
                raise DaltError(
                    f"{option.opts[0]} is given {count} times, but takes one value. Give it once."
                )

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List each option under the title that it has as its `rich_help_panel`."""
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                usual_title = "Arguments" if isinstance(parameter, TyperArgument) else "Options"
                title = getattr(parameter, "rich_help_panel", None) or usual_title
                flags, text = row
                if isinstance(parameter, TyperArgument):
                    flags = flags.partition(" <")[0]  # typer appends the Python type
                # typer puts a default that is given in words into brackets, and no other.
                groups[title].append((flags, re.sub(r"default: \((.*)\)", r"default: \1", text)))
        for title, rows in groups.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """Print the examples unwrapped, so that each can be pasted."""
        lines = (self.epilog or "").splitlines()
        if lines:
            with formatter.section("Examples" if len(lines) > 1 else "Example"):
                formatter.write("".join(f"  {line}\n" for line in lines))


class CommandList(TyperGroup):
    """A list of commands whose descriptions are wrapped, and never cut off."""

    def titled_lists(self) -> dict[str, list[str]]:
        return {"Commands": list(self.commands)}

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in self.titled_lists().items():
            rows = []
            for name in names:
                first_paragraph = (self.commands[name].help or "").partition("\n\n")[0]
                rows.append((name.ljust(width), first_paragraph))
            with formatter.section(title):
                formatter.write_dl(rows)


def _check_paths(given: dict[str, Any]) -> None:
    """Refuse an unsafe output before the command does any work."""
    for model in given.get("models") or ():
        if model.lower().endswith(".db"):
            raise DaltError(f"--models took {model} for a model. Put the store first.")
    for name, value in given.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, Path) and name not in OUTPUT_OPTIONS:
                note_input(item)
    outputs = [given[name] for name in OUTPUT_OPTIONS if given.get(name)]
    uses = Counter(path.resolve() for path in outputs)
    for path in outputs:
        refuse_if_input(path)
        # In `--csv a.db b.db`, the option looks like a flag before two inputs.
        if uses[path.resolve()] > 1 or path.suffix.lower() in NEVER_OUTPUTS:
            raise DaltError(
                f"Will not write over {path}: that names another output, a store, a workbook or a "
                "recording. Choose another file."
            )


class App(typer.Typer):
    """A group of commands, each of which is parsed and checked in the same way."""

    def __init__(
        self, help: str | None = None, cls: type[CommandList] = CommandList, **options: Any
    ) -> None:
        super().__init__(
            cls=cls,
            help=help,
            no_args_is_help=True,
            add_completion=False,
            pretty_exceptions_enable=False,
            # Help without rich formatting starts in half the time.
            rich_markup_mode=None,
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
            **options,
        )

    def command(self, name: str | None = None, **options: Any) -> Any:
        register = super().command(name, cls=_ParsedCommand, **options)

        def decorate(function: Callable[..., None]) -> Any:
            @wraps(function)
            def run(**given: Any) -> None:
                _check_paths(given)
                function(**given)

            # A shell leaves the ~ in --csv=~/a.csv, so the command expands it as the API does.
            return register(user_facing(run))

        return decorate

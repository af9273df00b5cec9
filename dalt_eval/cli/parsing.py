"""What the commands share in reading their arguments."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from dalt_eval.base.arguments import forgiving
from dalt_eval.base.choices import Dtype, Metric
from dalt_eval.base.errors import DaltError
from dalt_eval.base.names import AUDIO_SUFFIXES, check_unicode

if TYPE_CHECKING:
    from dalt_eval.asr.panel import Panel

OUTPUT_OPTIONS = ("csv", "output", "latex", "markdown", "plot", "save_answers")

CsvOption = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE", help="Also write the table, unrounded.")
]
MetricOption = Annotated[
    Metric, typer.Option(case_sensitive=False, help="How answers become a score.")
]
ModelsOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A B ...",
        help="Hub ids, local folders, or an ensemble: published, lean, open, small.",
        show_default="published",
    ),
]
DeviceOption = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu or cuda:N.")]
DtypeOption = Annotated[
    Dtype, typer.Option(case_sensitive=False, help="auto is bfloat16 where the hardware has it.")
]
BatchSizeOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Recordings at a time.", show_default="auto")
]
JobsOption = Annotated[
    int | None, typer.Option(min=1, help="Processes at once.", show_default="one a core")
]
FastOption = Annotated[
    bool | None, typer.Option("--fast/--no-fast", help="Approximate Whisper, many times faster.")
]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Answer everything anew.")]


def panel_from(
    models: list[str] | None, device: str, dtype: Dtype, batch_size: int | None = None
) -> "Panel":
    """A command holds one model at a time, and takes its share under a launcher."""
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


class _ListCommand(TyperCommand):
    """Reads `--models a b` as `--models a --models b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {flag for option in self.params if option.multiple for flag in option.opts}
        spelt_out: list[str] = []
        flag = None
        for argument in args:
            check_unicode(argument)
            if argument.startswith("-"):
                flag = argument.partition("=")[0]
            elif flag in lists and spelt_out[-1] != flag:
                spelt_out.append(str(flag))
            spelt_out.append(argument)
        try:
            return super().parse_args(ctx, list(spelt_out))
        except typer.BadParameter as error:
            if flag in lists and isinstance(error.param, TyperArgument):
                raise DaltError(f"{flag} took the files after it too. Put them first.") from error
            raise


def _check_paths(given: dict[str, Any]) -> None:
    """`--csv a.db b.db` reads like a flag before two files, and must not replace the first."""
    if stores := [name for name in given.get("models") or () if name.lower().endswith(".db")]:
        raise DaltError(f"--models took {stores[0]} for a model. Put the store first.")
    inputs = [value for name, value in given.items() if name not in OUTPUT_OPTIONS]
    flat = [item for value in inputs for item in (value if isinstance(value, list) else [value])]
    taken = {item.resolve() for item in flat if isinstance(item, Path)}
    for path in filter(None, map(given.get, OUTPUT_OPTIONS)):
        if path.resolve() in taken or path.suffix.lower() in {".db", ".xlsx", *AUDIO_SUFFIXES}:
            raise DaltError(
                f"Will not write over {path}: that names an input, another output, a store, "
                "a workbook or a recording. Choose another file."
            )
        taken.add(path.resolve())


class App(typer.Typer):
    """Commands whose list options take several values, and whose outputs spare inputs."""

    def __init__(self, help: str | None = None) -> None:
        super().__init__(
            help=help,
            no_args_is_help=True,
            add_completion=False,
            pretty_exceptions_enable=False,
            rich_markup_mode=None,  # plain help starts in half the time
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        )

    def command(self, name: str | None = None, **options: Any) -> Any:
        register = super().command(name, cls=_ListCommand, **options)

        def guarded(function: Callable[..., None]) -> Any:
            @wraps(function)
            def run(**given: Any) -> None:
                _check_paths(given)
                function(**given)

            return register(forgiving(run))  # a shell leaves the ~ in --csv=~/a.csv

        return guarded

"""The arguments and options that several voice commands share."""

from pathlib import Path
from typing import Annotated

import typer

from dalt_eval.base.choices import Visits

# `--model shipped` selects the voice model that comes with the package.
SHIPPED = Path("shipped")
# The help lists options in groups under these two titles.
RECORDINGS, RATINGS = "The recordings", "The table of ratings"

AudioArgument = Annotated[
    list[Path], typer.Argument(metavar="AUDIO...", help="Recordings, or folders of them.")
]
ModelOption = Annotated[
    Path, typer.Option(metavar="shipped|FILE", help="PVQD's, or one from `dalt voice train`.")
]
AcousticOption = Annotated[
    bool,
    typer.Option("--acoustic-only", help="Use no encoder, and so no download. Needs --segments."),
]
VisitsOption = Annotated[
    Visits,
    typer.Option(
        case_sensitive=False,
        help="Whether each file is one visit, or each folder's files together.",
        rich_help_panel=RECORDINGS,
    ),
]
SegmentsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The patient's parts: a table of file, task, start and end, or a folder of TextGrids.",
        rich_help_panel=RECORDINGS,
    ),
]
ChannelOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="The microphone's channel, where a file's channels differ. 1 is the left.",
        rich_help_panel=RECORDINGS,
    ),
]
ScaleOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The scale of a table that names none: severity, 'GRBAS strain', ...",
        rich_help_panel=RATINGS,
    ),
]
RatersOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A B ...",
        help="The raters, as their columns, sheets or files are named. No others are read.",
        rich_help_panel=RATINGS,
    ),
]
RetestOption = Annotated[
    bool,
    typer.Option(
        "--retest",
        help="A rater's several scores for one id are repeats on one recording, not visits.",
        rich_help_panel=RATINGS,
    ),
]

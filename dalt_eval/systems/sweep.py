"""A command or a function at each value of one setting."""

import re
from collections.abc import Iterable, Mapping
from functools import partial

from dalt_eval.base.errors import DaltError
from dalt_eval.systems.function import AudioFunction
from dalt_eval.systems.program import PLACEHOLDER

MAX_VALUES = 50  # the audio of all is in memory at once

type Values = str | Mapping[str, Iterable[object]]  # "rate=6,9,12", or {"rate": [6, 9, 12]}


def variants(
    through: str | AudioFunction, sweep: Values
) -> tuple[str, dict[str, str | AudioFunction]]:
    """The setting, and the system by each value. A function gets the value as a keyword."""
    if isinstance(sweep, str):
        name, _, listed = sweep.partition("=")
        sweep = {name.strip(): listed}
    if len(sweep) != 1:
        raise DaltError("A sweep is over one setting.")
    ((setting, given),) = sweep.items()
    values: list[object] = (
        [*given.replace(",", " ").split()] if isinstance(given, str) else [*given]
    )
    mark = f"{{{setting}}}"
    if not setting.isidentifier() or PLACEHOLDER.fullmatch(mark) or not values:
        raise DaltError("--sweep takes a setting of your own and its values, as in rate=6,9,12.")
    if len({str(value).casefold() for value in values}) < len(values) or len(values) > MAX_VALUES:
        raise DaltError(f"--sweep takes up to {MAX_VALUES} values, and each only once.")
    if unfit := [value for value in values if not re.fullmatch(r"[\w.+-]+", str(value))]:
        raise DaltError(f"{unfit[0]!r} cannot be part of a name. Use letters, digits and . + - _")
    if not isinstance(through, str):
        return setting, {str(value): partial(through, **{setting: value}) for value in values}
    if mark not in through:
        raise DaltError(f"The command lacks {mark}, so every value would give the same system.")
    return setting, {str(value): through.replace(mark, str(value)) for value in values}

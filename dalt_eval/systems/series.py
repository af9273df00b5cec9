"""The systems that one command tests: one, or one for each value of a sweep and each SNR."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from dalt_eval.answers.plan import Condition
from dalt_eval.base.errors import DaltError
from dalt_eval.systems.function import AudioFunction
from dalt_eval.systems.noise import Noise
from dalt_eval.systems.program import BUILT_IN_NAMES, Program, filled, placeholders

MAX_SYSTEMS = 50
SNR_RANGE_DB = (-40, 60)

# A sweep is given as "rate=6,9,12", or as {"rate": [6, 9, 12]}.
type Values = str | Mapping[str, Iterable[object]]
# SNRs are given as "0,6,12", as 6, or as [0, 6, 12].
type Snrs = str | float | Iterable[float]


@dataclass(frozen=True, eq=False)
class System:
    """What is tested under one name."""

    name: str
    # With no program or function, the audio is tested as it is, or with only noise added.
    process: Program | AudioFunction | None
    noise: Noise | None
    condition: Condition


def list_systems(
    name: str,
    process: str | AudioFunction | None,
    over: Values | None,
    noise: Noise | None,
    snrs: Snrs | None,
) -> list[System]:
    """One system for each value of the sweep `over` and each SNR, or else just one."""
    if noise and snrs is None:
        raise DaltError("--noise needs the SNRs in dB, as in `--snr 0,6,12`.")
    if snrs is not None and not noise:
        raise DaltError("--snr needs a --noise: white, speech, babble or a file.")
    setting, by_value = ("", {"": process}) if over is None else _sweep(process, over)
    snrs_db: list[float | None] = [None] if snrs is None else list(_read_snrs(snrs))
    if len(by_value) * len(snrs_db) > MAX_SYSTEMS:
        raise DaltError(f"One command tests up to {MAX_SYSTEMS} systems. Give fewer values.")

    series = name if setting or noise else ""
    systems = []
    for value, own_process in by_value.items():
        parsed = Program.parse(own_process) if isinstance(own_process, str) else own_process
        for snr_db in snrs_db:
            parts = [name, value, "" if snr_db is None else f"{snr_db:g}dB"]
            condition = Condition(
                series=series,
                setting=setting,
                value=value,
                noise=noise.label if noise else "",
                snr_db=snr_db,
                template=process if setting and isinstance(process, str) else "",
            )
            systems.append(System("-".join(filter(None, parts)), parsed, noise, condition))
    return systems


def _sweep(
    process: str | AudioFunction | None, over: Values
) -> tuple[str, dict[str, str | AudioFunction | None]]:
    """The swept setting, and the process at each of its values. A function gets a keyword."""
    if process is None:
        raise DaltError("--sweep needs a --command.")
    if isinstance(over, str):
        setting, _, listed = over.partition("=")
        over = {setting.strip(): listed}
    if len(over) != 1:
        raise DaltError("A sweep is over one setting.")
    ((setting, given),) = over.items()
    values = _listed(given)
    if not setting.isidentifier() or setting in BUILT_IN_NAMES or not values:
        raise DaltError("--sweep takes a setting of your own and its values, as in rate=6,9,12.")
    if len({str(value).casefold() for value in values}) < len(values):
        raise DaltError("--sweep takes each value only once.")
    for value in values:
        if not re.fullmatch(r"[\w.+-]+", str(value)):
            raise DaltError(f"{value!r} cannot be part of a name. Use letters, digits and . + - _")
    if not isinstance(process, str):
        return setting, {str(value): partial(process, **{setting: value}) for value in values}
    if setting not in placeholders(process):
        raise DaltError(f"The command lacks {{{setting}}}, so every value would give one system.")
    return setting, {str(value): filled(process, setting, str(value)) for value in values}


def _read_snrs(given: Snrs) -> list[float]:
    snrs_db = []
    low, high = SNR_RANGE_DB
    for value in _listed(given):
        try:
            snr_db = float(str(value).lower().removesuffix("db").replace("−", "-"))
        except ValueError:
            snr_db = math.nan
        if not low <= snr_db <= high:
            raise DaltError(
                f"--snr takes numbers from {low} to {high}, as in 0,6,12; not {value!r}."
            )
        # Adding zero turns an SNR of -0 into 0, so that both give one name.
        snrs_db.append(round(snr_db, 3) + 0.0)
    if not snrs_db or len(set(snrs_db)) < len(snrs_db):
        raise DaltError("--snr takes one value or more, each only once, as in 0,6,12.")
    return snrs_db


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str):
        return given.replace(",", " ").split()
    return list(given) if isinstance(given, Iterable) else [given]

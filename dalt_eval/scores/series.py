"""Systems that were tested at several SNRs, or at several values of a setting.

The systems of one such command are a *series*. Each run's `Condition` says where it stands in it.
This module decides which systems are paired, and how they line up as curves.
"""

import math
from collections import Counter
from collections.abc import Mapping

import pandas as pd

from dalt_eval.answers.plan import Condition

SNR_AXIS = "SNR (dB)"

# Each system's test condition (its noise, SNR and swept value) is keyed by the system's name.
type ConditionsBySystem = Mapping[str, Condition]


def choose_baselines(conditions: ConditionsBySystem) -> dict[str, str]:
    """Each system's baseline: the first system that was tested in the same noise at the same SNR.

    If all the systems belong to sweeps of one setting, the baseline has the same value too.
    """
    by_value = _are_parallel_sweeps(conditions)
    first: dict[tuple, str] = {}
    baselines = {}
    for name, condition in conditions.items():
        key = (condition.noise, condition.snr_db, as_number(condition.value) if by_value else None)
        baselines[name] = first.setdefault(key, name)
    return baselines


def as_number(value: str) -> float | str:
    """A sweep's value as a number, or unchanged if it is no finite number."""
    try:
        number = float(value)
    except ValueError:
        return value
    return number if math.isfinite(number) else value


def as_axis(values: pd.Series) -> pd.Series:
    """Convert a sweep's values to numbers if all of them are numeric. Blanks become NaN."""
    values = values.mask(values == "")
    numbers = values.map(as_number, na_action="ignore")
    if any(isinstance(number, str) for number in numbers):
        return values
    return numbers.astype(int if (numbers.astype(float) % 1 == 0).all() else float)


def noise_label(condition: Condition, *, with_kind: bool = True) -> str:
    """The added noise in a few words, such as "white noise at 6 dB", or just "6 dB"."""
    if condition.snr_db is None:
        return "no noise"
    snr = f"{condition.snr_db:zg} dB"
    return f"{noise_name(condition.noise)} at {snr}" if with_kind else snr


def noise_name(noise: str) -> str:
    """The name of a kind of added noise for use in a sentence, such as "babble noise"."""
    names = {"white": "white noise", "speech": "speech-shaped noise", "babble": "babble noise"}
    return names.get(noise, f"the noise {noise}")


def condition_columns(conditions: ConditionsBySystem) -> pd.DataFrame:
    """A table of each system's noise, SNR and swept value, without the unused columns."""
    table = pd.DataFrame([vars(own) for own in conditions.values()], index=list(conditions))
    table["value"] = as_axis(table["value"])
    columns = []
    if table["setting"].any():
        columns += ["setting", "value"]
    if table["noise"].any():
        columns += ["noise", "snr_db"]
    return table.astype({"snr_db": float})[["series", *columns] if columns else []]


def curve_points(conditions: ConditionsBySystem) -> pd.DataFrame:
    """Place each system on a curve of scores: the `curve`'s name, the `axis`, and `x` on it.

    The axis is the SNR if that varies, and otherwise the swept setting. A system that has no place
    on it, such as clean speech, is a reference: it has a curve of its own, and None for `x`.
    """
    snrs = {own.snr_db for own in conditions.values()} - {None}
    noises = {own.noise for own in conditions.values()} - {""}
    along_snr = len(snrs) > 1 or not any(own.setting for own in conditions.values())
    noise_varies = len({(own.noise, own.snr_db) for own in conditions.values()}) > 1
    rows: list[tuple[str, str, float | str | None]] = []
    for name, own in conditions.items():
        if along_snr and own.snr_db is not None:
            parts = [own.series or name]
            if own.setting:
                parts.append(f"{own.setting} {own.value}")
            if len(noises) > 1:
                parts.append(noise_name(own.noise))
            rows.append((", ".join(parts), SNR_AXIS, own.snr_db))
        elif not along_snr and own.setting:
            curve = f"{own.series}, {noise_label(own)}" if noise_varies else own.series
            rows.append((curve, own.setting, own.value))
        else:
            is_in_quiet = own.snr_db is None and noise_varies
            rows.append((f"{name}, no noise" if is_in_quiet else name, "", None))
    return pd.DataFrame(rows, list(conditions), ["curve", "axis", "x"], dtype=object)


def has_curves(conditions: ConditionsBySystem) -> bool:
    """Whether the systems can be plotted as curves over an SNR or a swept value.

    Some curve must have two points, and no two systems may fall on the same point.
    """
    points = curve_points(conditions).dropna()
    return bool(points.duplicated(["curve", "axis"]).any() and not points.duplicated().any())


def _are_parallel_sweeps(conditions: ConditionsBySystem) -> bool:
    """Whether the systems are two or more sweeps of one setting, each with several values."""
    settings = {own.setting for own in conditions.values()}
    swept = {(own.series, own.value) for own in conditions.values()}
    n_values = Counter(series for series, _ in swept)
    return len(settings) == 1 and len(n_values) > 1 and min(n_values.values()) > 1

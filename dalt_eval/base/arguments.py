"""A public function takes its paths and numbers as the commands take them."""

import inspect
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeAliasType, get_args, get_origin

from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import protecting_inputs

NUMBERS = {int: int, int | None: int, float: float, float | None: float}


def forgiving[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """By the annotations: a path may be text or begin with `~`, and one may stand for a list.
    A number may be of any type that holds it exactly.
    """
    hints = {name: p.annotation for name, p in inspect.signature(function).parameters.items()}

    @wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> R:
        first = [_plain(name, value, hints[name]) for name, value in zip(hints, args, strict=False)]
        named = {name: _plain(name, value, hints.get(name)) for name, value in kwargs.items()}
        with protecting_inputs():
            return function(*first, *args[len(first) :], **named)

    return call


def _plain(name: str, value: Any, hint: Any) -> Any:
    if hint in NUMBERS and not (value is None and isinstance(None, hint)):
        return _number(name, value, NUMBERS[hint])
    if get_origin(hint) is Sequence and isinstance(value, str | os.PathLike):
        value = [value]
    if Path not in (kinds := _kinds(hint)):
        return value

    def at_home(item: Any) -> Any:
        if not isinstance(item, str | os.PathLike):
            return item
        text = os.path.expanduser(item)  # noqa: PTH111 - Path's raises on a name like ~$a.xlsx
        return text if isinstance(item, str) and str in kinds else Path(text)

    if type(value) is dict:
        return {key: at_home(item) for key, item in value.items()}
    return type(value)(map(at_home, value)) if type(value) in (list, tuple) else at_home(value)


def _kinds(hint: Any) -> list[Any]:
    parts = [hint.__value__] if isinstance(hint, TypeAliasType) else get_args(hint)
    return [hint, *(kind for part in parts for kind in _kinds(part))]


def _number(name: str, value: Any, kind: type) -> Any:
    with suppress(TypeError, ValueError, OverflowError):
        if kind(value) == value:
            return kind(value)
    raise DaltError(f"`{name}` takes a {'whole ' * (kind is int)}number, not {value!r}.")

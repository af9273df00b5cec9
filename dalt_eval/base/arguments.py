"""The decorator of every command and public function, which makes them all take the same input."""

import inspect
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeAliasType, get_args, get_origin

from dalt_eval.base.errors import DaltError
from dalt_eval.base.files import protecting_inputs

NUMBER_TYPES = {int: int, int | None: int, float: float, float | None: float}


def user_facing[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Convert a function's arguments as their annotations ask, and protect the files it reads.

    A path may be text and may begin with `~`. One item may stand for a list of one. A number may
    be of any type that holds it exactly.
    """
    hints = {name: p.annotation for name, p in inspect.signature(function).parameters.items()}

    @wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> R:
        positional = list(args)
        for index, name in enumerate(list(hints)[: len(args)]):
            positional[index] = _convert(name, args[index], hints[name])
        named = {name: _convert(name, value, hints.get(name)) for name, value in kwargs.items()}
        with protecting_inputs():
            return function(*positional, **named)

    return call


def _convert(name: str, value: Any, hint: Any) -> Any:
    if hint in NUMBER_TYPES:
        may_be_none = type(None) in get_args(hint)
        return None if value is None and may_be_none else _number(name, value, NUMBER_TYPES[hint])
    if get_origin(hint) is Sequence and isinstance(value, str | os.PathLike):
        value = [value]
    types = _types_in(hint)
    if Path not in types:
        return value
    # Where an argument may be text, it stays text: a design may be "words", which is no path.
    may_be_text = str in types
    if type(value) is dict:
        return {key: _path(item, may_be_text) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_path(item, may_be_text) for item in value)
    return _path(value, may_be_text)


def _path(value: Any, may_be_text: bool) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    # Path.expanduser would raise on a name such as ~$ratings.xlsx, which Excel leaves behind.
    text = os.path.expanduser(value)  # noqa: PTH111
    return text if isinstance(value, str) and may_be_text else Path(text)


def _types_in(hint: Any) -> list[Any]:
    """An annotation, and every type within it at any depth."""
    parts = [hint.__value__] if isinstance(hint, TypeAliasType) else get_args(hint)
    return [hint, *(inner for part in parts for inner in _types_in(part))]


def _number(name: str, value: Any, kind: type) -> Any:
    with suppress(TypeError, ValueError, OverflowError):
        if kind(value) == value:
            return kind(value)
    wanted = "a whole number" if kind is int else "a number"
    raise DaltError(f"`{name}` takes {wanted}, not {value!r}.")

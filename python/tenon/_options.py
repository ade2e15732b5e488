"""Keyword arguments as flags of the `tenon` command."""

from __future__ import annotations

import io
import json
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np

PathName = str | os.PathLike[str]
_LITERALS = (str, bytes, list, tuple, Mapping, type(None))

CACHE_BY_DEFAULT = "--cache-by-default"  # A session's `caches`; see opener/opener.h.


class CompileOptions(TypedDict, total=False):
    """Each is the flag of `tenon compile` beside it."""

    dims: Mapping[str, int | tuple[int, int]]  # --dim
    shapes: Mapping[str, Sequence[int | str | None]]  # --shape
    like: Mapping[str, Sequence[int]]  # --like
    constants: Mapping[str, Any]  # --const
    freeze_defaults: bool  # --freeze-defaults
    operators: Sequence[PathName]  # --operators
    caches: Mapping[str, str] | Literal["auto", "float16", "none"]  # --cache
    padding: str | Sequence[str]  # --padding
    keep: str | Sequence[str]  # --keep
    precision: Literal["f32", "bf16", "int8", "int4"]  # --precision
    keep_float: str | Sequence[str]  # --keep-float
    flush_subnormals: bool  # --flush-subnormals
    level: int  # -O
    target: str | Sequence[str]  # --target
    checked: bool  # --checked


# One word of a command: a text, or a text that is followed by the name of a file that it reads.
# Given as bytes, that file exists only in memory.
Word = str | tuple[str, Path | bytes]


def words_of(options: Mapping[str, Any]) -> list[Word]:
    """The same options give the same words, in whatever order they come. None is the default."""
    words: list[Word] = []
    for name, value in sorted(options.items()):
        if name not in CompileOptions.__optional_keys__:
            known = ", ".join(sorted(CompileOptions.__optional_keys__))
            raise TypeError(f"there is no option {name!r}; the options are {known}")
        if value is not None:
            words += _spell(name, value)
    return words


def _spell(option: str, value: Any) -> Iterator[Word]:
    match option:
        case "level":
            yield f"-O{operator.index(value)}"
        case "target":
            yield f"--target={value if isinstance(value, str) else ','.join(value)}"
        case "precision":
            yield f"--precision={value}"
        case "caches" if isinstance(value, str):
            yield value if value is CACHE_BY_DEFAULT else f"--cache={value}"
        case "caches":
            for past, present in sorted(value.items()):
                yield f"--cache={past}={present}"
        case "padding" | "keep" | "keep_float":
            for name in [value] if isinstance(value, str) else sorted(value):
                yield f"--{option.replace('_', '-')}={name}"
        case "dims":
            for name, size in sorted(value.items()):
                low, high = size if isinstance(size, tuple | list) else (size, size)
                yield f"--dim={name}={operator.index(low)}..{operator.index(high)}"
        case "shapes" | "like":
            flag = "--shape" if option == "shapes" else "--like"
            for name, axes in sorted(value.items()):
                if isinstance(axes, str):
                    raise TypeError(f"the shape of {name!r} must be a list of axes")
                yield f"{flag}={name}={','.join(map(_spell_axis, axes))}"
        case "constants":
            for name, constant in sorted(value.items()):
                yield f"--const={name}=", file_of(name, constant)
        case "operators":
            for path in paths_of(value):
                yield "--operators=", Path(path)
        case _ if value:
            yield f"--{option.replace('_', '-')}"


def _spell_axis(axis: int | str | None) -> str:
    if not isinstance(axis, str):
        return "?" if axis is None else str(operator.index(axis))
    if "," in axis:
        raise ValueError(f"an axis cannot be given the name {axis!r}, which has a comma")
    return axis


def paths_of(paths: Sequence[PathName]) -> list[str]:
    """One path is not taken for a sequence of letters."""
    return [
        os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def file_of(name: str, value: Any) -> bytes:
    """An input's value. An array that .npy holds keeps its type; all else takes the model's."""
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        value = np.from_dlpack(value)
    elif type(value) not in (bool, int, float) and not isinstance(value, _LITERALS):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.dtype.isbuiltin != 2:
        file = io.BytesIO()
        np.save(file, value)
        return file.getvalue()
    return json.dumps({name: _as_json(value)}).encode()


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str) and "\0" in value:
        raise ValueError("only a run takes a string that holds a NUL")
    return value

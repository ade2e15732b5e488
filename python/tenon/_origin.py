"""The model that a caller gives, in the terms of opener/opener.h, which compiles and caches it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenon import _runtime
from tenon._options import PathName, Word, words_of

PROGRAM = Path(_runtime.__file__).with_name("tenon")
_NO_VERSION = 2**63 - 1

Content = bytes | bytearray | memoryview
ModelSource = PathName | Content
_Places = PathName | Mapping[str, PathName | Content]
ExternalData = _Places | list[_Places]
"""A folder, the file for each location, or both."""
DeclaredShape = list[int | str | None]
_Argument = tuple[bytes, bytes | None, bytes | None]


def source_of(model: ModelSource) -> Path | bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"a model is a path or bytes, not a {type(model).__name__}; "
            "for an onnx.ModelProto, pass model.SerializeToString()"
        )
    path = Path(model)
    path.stat()  # For the usual exception.
    return path


def external_words(data: ExternalData | None) -> list[Word]:
    if isinstance(data, list):
        return [word for places in data for word in external_words(places)]
    if isinstance(data, Mapping):
        return [
            (f"--data-file={location}=", source_of(data[location])) for location in sorted(data)
        ]
    return [] if data is None else [("--data-folder=", Path(data))]


def _argument(word: Word) -> _Argument:
    text, file = (word, None) if isinstance(word, str) else word
    path = os.fsencode(file) if isinstance(file, Path) else None
    return os.fsencode(text), path, file if isinstance(file, bytes) else None


def _arguments(words: Iterable[Word]) -> tuple[_Argument, ...]:
    return tuple(map(_argument, words))


def _describe(model: Path | bytes, flags: Iterable[Word], caches: bool = False) -> _runtime.Origin:
    return _runtime.Origin(os.fsencode(PROGRAM), _argument(("", model)), _arguments(flags), caches)


def call(command: str, model: Path | bytes, flags: Iterable[Word], *inputs: Word) -> str:
    """Returns what `tenon COMMAND` prints. A report of a mismatch or of a refusal is no failure."""
    return _describe(model, flags).call(command, _arguments(inputs))


@dataclass(frozen=True)
class Outline:
    """What an ONNX file declares. A .tenon file has none of it."""

    is_compiled: bool
    is_whole: bool
    texts: dict[str, str]
    version: int | None
    inputs: dict[str, DeclaredShape]
    outputs: dict[str, DeclaredShape]

    @functools.cached_property
    def dimensions(self) -> set[str]:
        """The names in the inputs' shapes."""
        return {a for shape in self.inputs.values() for a in shape if isinstance(a, str)}


def outline_of(model: Path | bytes) -> Outline:
    origin = _describe(model, ())
    texts, version, inputs, outputs = origin.outline()
    decoded = {key: text.decode(errors="replace") for key, text in texts.items()}
    stated = None if version == _NO_VERSION else version
    return Outline(origin.is_compiled, origin.is_whole, decoded, stated, inputs, outputs)


class Origin:
    """What a model is opened from. More programs are compiled from it as calls need them."""

    def __init__(
        self,
        model: Path | bytes,
        flags: list[Word],
        make_engine: Callable[[object], _runtime.Engine],
        caches_memory: bool,
        assumes_intact: bool,
    ) -> None:
        self._origin = _describe(model, flags, caches_memory)
        self._make_engine, self._assumes_intact = make_engine, assumes_intact
        self.is_compiled = self._origin.is_compiled
        self.keeps_outputs = self._origin.has_flag("--keep")

    def open(self, **more: Any) -> object:
        """What an Engine takes. With more options, the files must still be what they were."""
        return self._origin.open(_arguments(words_of(more)), self._assumes_intact)

    def compile(self, **more: Any) -> _runtime.Engine:
        return self._make_engine(self.open(**more))

    def give_up(self, declined: Exception, cause: Exception, **more: Any) -> str:
        """What to say of a call that those options have not helped. They are not tried again."""
        return self._origin.give_up(_arguments(words_of(more)), str(declined), str(cause))

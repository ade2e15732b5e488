"""The ONNX file behind an open model, from which more programs are compiled as calls need them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tenon import _cache, _runtime
from tenon._errors import CompileError
from tenon._options import Word, words_of


class Origin:
    def __init__(
        self,
        model: Path | bytes,
        flags: list[Word],
        load: Callable[[Path], _runtime.Engine],
        caches_memory: bool,
    ) -> None:
        self._model = model.absolute() if isinstance(model, Path) else model
        self._flags = [word.absolute() if isinstance(word, Path) else word for word in flags]
        self._load, self._caches_memory = load, caches_memory
        self._files = _cache.files_of(self._model, self._flags)
        self._state = self._state_of_files()

    def compile(self, **more: Any) -> _runtime.Engine:
        """With those options too. It is refused if the files are no longer what they were."""
        self._require_unchanged()
        flags = [*self._flags, *words_of(more)]
        engine = _cache.obtain(self._model, flags, self._load, caches_memory=self._caches_memory)
        self._require_unchanged()
        return engine

    def _require_unchanged(self) -> None:
        paths = (word for word in [self._model, *self._flags] if isinstance(word, Path))
        # A pipe cannot be read again.
        if not all(map(Path.is_file, paths)) or self._state_of_files() != self._state:
            raise CompileError("the model's files have changed since it was compiled")

    def _state_of_files(self) -> list[tuple[int, ...]]:
        try:
            states = [path.stat() for path in self._files]
        except OSError:
            return []
        return [(s.st_dev, s.st_ino, s.st_size, s.st_ctime_ns) for s in states]

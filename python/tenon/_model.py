"""A compiled model, and the two ways of getting one."""

import operator
import os
import pickle
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Self, SupportsIndex, Unpack, overload

from tenon import _origin, _runtime, _values
from tenon._errors import DeclinedInputError, printable
from tenon._options import CompileOptions, PathName, paths_of, words_of
from tenon._origin import ExternalData, ModelSource, Origin
from tenon._pooling import PooledProgram, pooled_outputs
from tenon._specializing import Specializer
from tenon._stream import Stream, names_of
from tenon._values import Port

_MOST_THREADS = 1024


class Model:
    """Native code for one model, from compile() or load(). Any number of threads may run it."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    metadata: dict[str, str]
    target: str
    """Which of the artifact's targets was chosen for this CPU, such as "x86-64-v3"."""

    _engine: _runtime.Engine
    _pooled: PooledProgram | None = None
    _specializer: Specializer | None = None
    _settings: tuple[int, list[str], bool]

    def __init__(self) -> None:
        raise TypeError("a Model comes from tenon.compile() or tenon.load()")

    def _open(
        self, source: Any, verify: bool, threads: int, libraries: list[str], intact: bool = False
    ) -> Self:
        paths = tuple(map(os.fsencode, libraries))
        engine = _runtime.Engine(
            source, intact, verify, threads, paths, _values.describe, _values.convert
        )
        self.inputs, self.outputs = tuple(engine.inputs), tuple(engine.outputs)
        self.metadata, self.target = engine.metadata, engine.target
        self._engine, self._settings = engine, (threads, libraries, intact)
        return self

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | None = None,
        *,
        seed: int | None = None,
    ) -> dict[str, Any]:
        """Returns the outputs by name: all of them, or those asked for, and then only those cost.

        Random operators draw anew in each call, unless it has a `seed`.
        """
        if outputs is not None:
            names = names_of(outputs)
            return dict(zip(names, self._run(inputs, names, None, seed), strict=False))
        try:
            return self._engine.run_by_name(inputs, None, None, seed)
        except DeclinedInputError as declined:
            if not self._specializer:
                raise
            values = self._specializer.run(declined, inputs, None, None, seed)
        return {port.name: value for port, value in zip(self.outputs, values, strict=True)}

    def _run(
        self,
        inputs: Mapping[str, Any],
        outputs: Collection[str] | None,
        stop: _runtime.Stop | None,
        seed: int | None,
    ) -> list[Any]:
        """If `outputs` is a dict, each is written to its array, unless that is None."""
        engine = (self._pooled and self._pooled.engine_for(outputs)) or self._engine
        try:
            return engine.run(inputs, outputs, stop, seed)
        except DeclinedInputError as declined:
            if not self._specializer:
                raise
            return self._specializer.run(declined, inputs, outputs, stop, seed)

    def stream(self) -> Stream:
        """For a model with `caches`. Those of run() start empty in every call."""
        return Stream(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # Out of band, the weights of an intact model can stay in memory that processes share.
        wrap = pickle.PickleBuffer if operator.index(protocol) >= 5 else bytes
        return object.__new__, (type(self),), (wrap(self._engine), *self._settings)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        artifact, *settings = state
        self._open(_unchanging(artifact), True, *settings)  # Nobody vouched for the journey.

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(p.name for p in side) for side in (self.inputs, self.outputs))
        return printable(f"<tenon.Model ({inputs}) -> ({outputs}) for {self.target}>")


def _unchanging(artifact: Any) -> Any:
    view = memoryview(artifact)
    return view if view.readonly and view.c_contiguous else bytes(view)


def _check_threads(threads: int) -> None:
    if not 0 <= operator.index(threads) <= _MOST_THREADS:
        raise ValueError(f"the thread count is {threads}, but must be 0 to {_MOST_THREADS}")


def load(
    artifact: ModelSource,
    *,
    threads: int = 0,
    libraries: Sequence[PathName] = (),
    assume_intact: bool = False,
    verify_weights: bool = False,
) -> Model:
    """Opens a .tenon file, or its bytes. It is native code: trust it as you would a library.

    0 `threads` is one for each CPU. `libraries` hold the functions of custom operators.

    The model runs from a verified copy. With `assume_intact` you vouch that the artifact is whole
    and stays unchanged: it is used in place, and its weights are verified only by `verify_weights`.
    """
    _check_threads(threads)
    is_path = isinstance(artifact, str | os.PathLike)
    source = str(_origin.source_of(artifact)) if is_path else _unchanging(artifact)
    return object.__new__(Model)._open(
        source, verify_weights, threads, paths_of(libraries), assume_intact
    )


@overload
def compile(
    model: ModelSource,
    output: None = None,
    *,
    threads: int = 0,
    libraries: Sequence[PathName] = (),
    cache_bytes: bool = False,
    assume_intact: bool = False,
    external_data: ExternalData | None = None,
    **options: Unpack[CompileOptions],
) -> Model: ...
@overload
def compile(
    model: ModelSource,
    output: PathName,
    *,
    external_data: ExternalData | None = None,
    **options: Unpack[CompileOptions],
) -> None: ...
def compile(
    model: ModelSource,
    output: PathName | None = None,
    *,
    threads: int = 0,
    libraries: Sequence[PathName] = (),
    cache_bytes: bool = False,
    assume_intact: bool = False,
    external_data: ExternalData | None = None,
    **options: Unpack[CompileOptions],
) -> Model | None:
    """Compiles an ONNX file, or its bytes.

    With an `output`, writes that .tenon file, which may be for another machine. Without one, goes
    through the cache and returns the model as load() would. A model that is given as bytes, or with
    `constants`, never reaches the disk unless `cache_bytes` lets it into the cache. Its
    `external_data` is in a folder, or maps each location to a file or its bytes.
    """
    source, flags = _origin.source_of(model), words_of(options)
    flags += _origin.external_words(external_data)
    if output is not None:
        if threads or libraries or assume_intact:
            raise TypeError("give `threads`, `libraries` and `assume_intact` to load()")
        _origin.call("compile", source, [*flags, "-o", os.fspath(output)])
        return None

    def model_of(opened: object) -> Model:
        return object.__new__(Model)._open(opened, True, threads, paths, assume_intact)

    _check_threads(threads)
    paths = paths_of(libraries)
    origin = Origin(source, flags, lambda o: model_of(o)._engine, cache_bytes, assume_intact)
    whole = model_of(origin.open())
    names = frozenset() if origin.keeps_outputs else pooled_outputs(whole.inputs, whole.outputs)
    if not origin.is_compiled and (names or whole._engine.makes_assumptions):
        whole._specializer = Specializer(whole.inputs, origin)
        whole._pooled = PooledProgram(names, origin) if names else None
    return whole

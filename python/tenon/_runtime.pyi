from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias, final

from typing_extensions import disjoint_base

from tenon._values import Port

VERSION: str

@disjoint_base
class Stop:
    terminate: bool

@final
class Engine:
    def __new__(
        cls,
        source: object,
        is_intact: bool,
        verifies: bool,
        threads: int,
        libraries: tuple[bytes, ...],
        describe: Callable[
            [str, int, int, int, tuple[int | str, ...] | None, int, int, int, int], Port
        ],
        convert: Callable[[Port, Any], object],
        /,
    ) -> Self: ...
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    @property
    def metadata(self) -> dict[str, str]: ...
    @property
    def target(self) -> str: ...
    @property
    def makes_assumptions(self) -> bool: ...
    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | None,
        stop: Stop | None,
        seed: int | None,
        /,
    ) -> list[Any]: ...
    def run_by_name(
        self,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | None,
        stop: Stop | None,
        seed: int | None,
        /,
    ) -> dict[str, Any]: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

_Argument: TypeAlias = tuple[bytes, bytes | None, bytes | None]
_Shapes: TypeAlias = dict[str, list[int | str | None]]

@final
class Origin:
    def __new__(
        cls, program: bytes, model: _Argument, flags: tuple[_Argument, ...], caches_memory: bool, /
    ) -> Self: ...
    @property
    def is_whole(self) -> bool: ...
    @property
    def is_compiled(self) -> bool: ...
    def open(self, more: tuple[_Argument, ...], assumes_intact: bool, /) -> object: ...
    def call(self, command: str, inputs: tuple[_Argument, ...], /) -> str: ...
    def give_up(self, like: tuple[_Argument, ...], declined: str, cause: str, /) -> str: ...
    def has_flag(self, name: str, /) -> bool: ...
    def outline(self) -> tuple[dict[str, bytes], int, _Shapes, _Shapes]: ...

@final
class Loan:
    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Cursor:
    def __new__(cls, engine: Engine, /) -> Self: ...
    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | None,
        stop: Stop | None,
        seed: int | None,
        /,
    ) -> list[Any]: ...
    def rewind(self, length: int, /) -> None: ...

def memory_at(address: int, size: int, /) -> memoryview: ...
def record_kernels(calls: list[tuple[str, str, int, int]] | None, /) -> None: ...
def relabel_dlpack(capsule: object, /) -> tuple[int, int]: ...

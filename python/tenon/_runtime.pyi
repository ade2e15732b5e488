from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, final

from typing_extensions import Buffer, disjoint_base

from tenon._values import Port

VERSION: str

@disjoint_base
class Stop:
    terminate: bool

@final
class Engine:
    def __new__(
        cls,
        source: str | Buffer,
        is_intact: bool,
        verifies: bool,
        threads: int,
        libraries: tuple[bytes, ...],
        describe: Callable[[str, int, int, int, tuple[int | str, ...] | None, int, int, int], Port],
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
def memory_file() -> int: ...
def relabel_dlpack(capsule: object, /) -> tuple[int, int]: ...

import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from tests.support.command import Array, Tenon
from tests.support.runtime import Session

# The builtins' vectors are as wide as the artifact's target allows.
NARROWER = {"x86-64-v2": "sse4_2", "x86-64-v3": "avx2"} if platform.machine() == "x86_64" else {}

Run = Callable[..., list[Array]]


@pytest.fixture
def runner(tenon: Tenon) -> Iterator[Callable[[Path], Run]]:
    """Makes a function of a model's inputs, which every target and thread count must agree on."""
    flags = Path("/proc/cpuinfo").read_text().split()
    targets = [("--target", name) for name, flag in NARROWER.items() if flag in flags]

    def open_model(model: Path) -> Run:
        sessions = [
            stack.enter_context(Session(tenon.compile(model, 3, *target), threads))
            for threads, target in enumerate([(), *targets], 1)
        ]

        def run(*inputs: Any) -> list[Array]:
            feed = {f"x{k}": x for k, x in enumerate(inputs)}
            first, *others = (session.run(feed) for session in sessions)
            for other in others:
                for a, b in zip(first, other, strict=True):
                    assert (a.shape, a.tobytes()) == (b.shape, b.tobytes())
            return first

        return run

    with ExitStack() as stack:
        yield open_model

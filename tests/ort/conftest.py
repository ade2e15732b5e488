"""A test that takes `api` holds Tenon's library and ONNX Runtime's to the same behaviour."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.ort.library import OURS, Api, real_library


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("TENON_COMPILE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def opened(path: Path) -> Iterator[Api]:
    api = Api(path)
    yield api
    api.ReleaseEnv(api.env)


@pytest.fixture(params=["tenon", "onnxruntime"])
def api(request: pytest.FixtureRequest) -> Iterator[Api]:
    yield from opened(OURS if request.param == "tenon" else real_library())


@pytest.fixture
def ours() -> Iterator[Api]:
    yield from opened(OURS)

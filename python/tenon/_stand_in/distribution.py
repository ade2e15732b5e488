"""What importlib.metadata finds of `onnxruntime` where the real one is not installed."""

from __future__ import annotations

import importlib.metadata
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tenon._stand_in.names import VERSION

_FILES = {
    "METADATA": f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {VERSION}\n",
    "top_level.txt": "onnxruntime\n",
}


class Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return _FILES.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Any:
        return Path(__file__).parent / path


class Finder(importlib.metadata.DistributionFinder):
    def find_spec(self, *arguments: object, **keywords: object) -> None:
        """The modules themselves are in sys.modules."""

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterator[Distribution]:
        if context is None or (context.name or "onnxruntime").lower() == "onnxruntime":
            yield Distribution()

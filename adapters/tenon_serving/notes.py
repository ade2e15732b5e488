"""The folder of notes that comes with a job while Tenon explains a finding."""

from __future__ import annotations

import contextlib
import importlib.metadata
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tenon_serving.source import Script


def _describe(folder: Path, name: str, tool: Any) -> None:
    script = Script()
    # What cannot be spelled, such as an object of the caller's, only leaves the finding poorer.
    with contextlib.suppress(ValueError, SyntaxError, OSError, TypeError, RecursionError):
        script.bind(name, tool)
        (folder / "tool.py").write_text(script.text())
    lines = [f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"]
    for package in sorted(script.modules | {"numpy", "onnx"}):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            lines.append(f"{package} {importlib.metadata.version(package)}")
    (folder / "versions.txt").write_text("".join(f"{line}\n" for line in lines))


def exchange(notes: str, steps: Sequence[str], name: str, tool: Any) -> list[str]:
    """Returns the steps to skip. Where Tenon names none, it wants to be told about the tool."""
    if not notes:
        return []
    folder = Path(notes)
    if (folder / "skip.txt").exists():
        return (folder / "skip.txt").read_text().splitlines()
    (folder / "steps.txt").write_text("".join(f"{step}\n" for step in steps))
    _describe(folder, name, tool)
    return []

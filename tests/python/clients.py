"""Scripts that call published packages, run as they are and under `python -m tenon`.

The packages of requirements/clients.txt have an environment of their own: TENON_CLIENTS_PYTHON
names its interpreter, and without that it is made in .venv-clients.
"""

from __future__ import annotations

import functools
import os
import pickle
import subprocess
import tempfile
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

from tests.python.support import output_of
from tests.support.command import BUILD, ROOT
from tests.support.real_models import CACHE, DOWNLOADS

TIME_LIMIT_S = 1800

# The script defines cases(), which opens its models and yields a name and a function for each.
_AROUND = """
import pickle, statistics, sys, time
output, *arguments = sys.argv[1:]
{script}
outcomes = {{}}
for name, call in cases():
    result, seconds = call(), []
    while len(seconds) < 3 or sum(seconds) < 0.5:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    outcomes[name] = result, statistics.median(seconds)
loads_onnxruntime = "onnxruntime_pybind" in open("/proc/self/maps").read()
pickle.dump((outcomes, loads_onnxruntime), open(output, "wb"))
"""


class Outcome(NamedTuple):
    result: Any
    seconds: float


@functools.cache
def python() -> Path:
    if chosen := os.environ.get("TENON_CLIENTS_PYTHON"):
        return Path(chosen).absolute()
    folder = ROOT / ".venv-clients"
    command = [ROOT / "scripts/make-venv", folder, ROOT / "requirements/clients.txt"]
    subprocess.run(command, check=True)
    return folder / "bin/python"


def _packages_but_onnxruntime(folder: Path) -> list[str]:
    """The words that start Python with only those."""
    script = "import sysconfig; print(sysconfig.get_path('purelib'), end='')"
    folder.mkdir()
    for entry in Path(output_of(python(), "-c", script)).iterdir():
        if not entry.name.startswith("onnxruntime"):
            (folder / entry.name).symlink_to(entry)
    return ["env", f"PYTHONPATH={BUILD / 'python'}:{folder}", str(python()), "-S"]


def run(script: str, *arguments: object, on_tenon: bool, alone: bool = False) -> dict[str, Outcome]:
    """With `alone`, ONNX Runtime's package seems not to be installed."""
    with tempfile.TemporaryDirectory() as name:
        path, output = Path(name, "script.py"), Path(name, "output")
        path.write_text(_AROUND.format(script=textwrap.dedent(script)))
        launcher = ["-m", "tenon"] if on_tenon else []
        start = _packages_but_onnxruntime(Path(name, "packages")) if alone else [str(python())]
        output_of(*start, *launcher, path, output, *arguments, cwd=ROOT, seconds=TIME_LIMIT_S)
        outcomes, loads_onnxruntime = pickle.loads(output.read_bytes())
    assert loads_onnxruntime != on_tenon
    return {case: Outcome(*outcome) for case, outcome in outcomes.items()}


def exported_by_optimum(repository: str, task: str) -> Path:
    """A folder with the model, its configuration and its tokenizer."""
    folder = CACHE / "optimum" / repository
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            script = """if True:
                import sys
                from optimum.exporters.onnx import main_export
                name, folder, task, downloads = sys.argv[1:]
                main_export(
                    name, folder, task, library_name="transformers", cache_dir=downloads,
                    do_validation=False,
                )"""
            arguments = repository, Path(scratch, "model"), task, DOWNLOADS
            output_of(python(), "-c", script, *arguments, seconds=TIME_LIMIT_S)
            Path(scratch, "model").rename(folder)
    return folder

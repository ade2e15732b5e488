"""The real package, where it is installed. Its tools stay, and a few need its library."""

from __future__ import annotations

import importlib.util
import os
import threading
import warnings
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from tenon._session_options import GraphOptimizationLevel, SessionOptions

LIBRARY = "onnxruntime_pybind11_state"

folder: Path | None = None  # install() finds it.
loaded: ModuleType | None = None  # A process can load the library only once.
_loading = threading.Lock()


def library() -> ModuleType | None:
    """It is loaded only when a tool needs it, and under a name of its own."""
    global loaded
    with _loading:
        if loaded is None and folder is not None:
            spec = PathFinder.find_spec(f"{__name__}.{LIBRARY}", [str(folder / "capi")])
            if spec and spec.loader:
                loaded = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(loaded)
    return loaded


def write_optimized_model(
    model: Path | bytes, settings: SessionOptions, disabled_optimizers: Iterable[str]
) -> None:
    """The tools rewrite a graph by opening a session with `optimized_model_filepath`."""
    native = library()
    if native is None:
        warnings.warn("Tenon writes no optimized model", stacklevel=3)
        return
    options = native.SessionOptions()
    options.optimized_model_filepath = os.fspath(settings.optimized_model_filepath)
    options.intra_op_num_threads = 1
    # The higher levels write operators that only ONNX Runtime runs, and only on this CPU.
    level = min(settings.graph_optimization_level, GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    options.graph_optimization_level = native.GraphOptimizationLevel(int(level))
    for key, text in settings._entries.items():
        options.add_session_config_entry(key, text)
    for name, size in settings._dims.items():
        options.add_free_dimension_override_by_name(name, size)
    if initializers := settings._initializers:
        cpu = native.OrtDevice(native.OrtDevice.cpu(), native.OrtDevice.default_memory(), 0)
        values = [
            native.OrtValue.ortvalue_from_numpy(x.numpy(), cpu) for x in initializers.values()
        ]
        options.add_external_initializers(list(initializers), values)
    if files := settings._files:
        options.add_external_initializers_from_files_in_memory(
            list(files), list(files.values()), list(map(len, files.values()))
        )
    is_path = isinstance(model, Path)
    session = native.InferenceSession(options, str(model) if is_path else model, is_path, False)
    session.initialize_session([], [], set(disabled_optimizers))

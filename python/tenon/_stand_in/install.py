"""install(): the modules of ONNX Runtime that run models are replaced, and the others stay.

onnxruntime                       Tenon's
onnxruntime.capi._pybind_state    Tenon's, and then the real library's, for the quantizers
onnxruntime.quantization, ...     the real package's files, which import the above
"""

from __future__ import annotations

import functools
import importlib.util
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, Unpack

from tenon import _session_keywords
from tenon._options import CompileOptions, words_of
from tenon._session_keywords import SessionKeywords
from tenon._stand_in import names, real
from tenon._stand_in.type_helper import TypeHelper


def install(**options: Unpack[SessionKeywords]) -> None:
    """Makes `import onnxruntime` give Tenon, here and in the children of multiprocessing.

    Every later session takes the `options`. One that names an input, an output or a dimension
    applies to the models that have it. Another call replaces them.
    """
    own = _session_keywords.NAMES - CompileOptions.__optional_keys__
    words_of({name: value for name, value in options.items() if name not in own})  # Checks them.
    _session_keywords.installed = dict(options)
    _replace_modules()


@functools.cache
def _replace_modules() -> None:
    real.loaded = sys.modules.get(f"onnxruntime.capi.{real.LIBRARY}")
    if real.loaded:
        message = "onnxruntime was imported before tenon.install(); whatever imported it keeps it"
        warnings.warn(message, stacklevel=3)
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]

    spec = PathFinder.find_spec("onnxruntime")
    real.folder = Path(spec.origin).parent if spec and spec.origin else None
    contents = names.of_package(_version())
    _add_package("onnxruntime", contents)
    _add_package("onnxruntime.capi", {})
    for name in "_pybind_state", real.LIBRARY:
        _add(f"onnxruntime.capi.{name}", contents | names.EXCEPTIONS | {"__getattr__": _from_real})
    _add("onnxruntime.capi.onnxruntime_inference_collection", contents)
    if real.folder is None:
        from tenon._stand_in import distribution

        sys.meta_path.append(distribution.Finder())
        _add_package("onnxruntime.transformers", {})
        _add("onnxruntime.transformers.io_binding_helper", {"TypeHelper": TypeHelper})
    _pass_on_to_children()


def _version() -> str:
    """The real package's, if there is one: its tools choose by it what they write."""
    source = (real.folder / "__init__.py").read_text(encoding="utf-8") if real.folder else ""
    found = re.search(r'^__version__ = "(.+)"', source, re.MULTILINE)
    return found[1] if found else names.VERSION


def _add(name: str, contents: dict[str, Any], folders: list[str] | None = None) -> None:
    spec = ModuleSpec(
        name, None, origin=str(Path(folders[0], "__init__.py")) if folders else __file__
    )
    spec.submodule_search_locations, spec.has_location = folders, True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(contents)
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def _add_package(name: str, contents: dict[str, Any]) -> None:
    _add(name, contents, [str(real.folder.joinpath(*name.split(".")[1:]))] if real.folder else [])


def _from_real(name: str) -> Any:
    library = None if name.startswith("_") else real.library()
    if library is None:
        raise AttributeError(f"Tenon, which stands in for ONNX Runtime, has no {name!r}")
    return getattr(library, name)


@dataclass
class _Call:
    """It is made wherever this is unpickled."""

    function: Callable[..., object]
    arguments: tuple[Any, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def _pass_on_to_children() -> None:
    """A child that is not forked unpickles its preparation before it imports the main module."""
    from multiprocessing import forkserver, spawn

    usual = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        data = usual(name)
        find_packages = _Call(spawn.prepare, ({"sys_path": data["sys_path"]},))
        install_tenon = _Call(functools.partial(install, **_session_keywords.installed))
        return {**data, "tenon": [find_packages, install_tenon]}

    spawn.get_preparation_data = get_preparation_data
    forkserver.set_forkserver_preload([])  # The server itself would import the main module sooner.

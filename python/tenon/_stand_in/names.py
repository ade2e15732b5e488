"""What the module `onnxruntime` holds once Tenon is installed, and what its `capi` adds."""

from __future__ import annotations

from typing import Any

from tenon import _session, _session_options
from tenon._errors import CompileError, Error, InputError, UnreadableModelError
from tenon._io_binding import IOBinding
from tenon._node_args import NodeArg
from tenon._ort_value import OrtValue
from tenon._runtime import VERSION as TENON_VERSION

VERSION = "1.32.0"  # The release whose behaviour the tests hold Tenon to.


def _nothing(*arguments: object, **keywords: object) -> None:
    """This sets up a part of ONNX Runtime that Tenon lacks."""


def of_package(version: str) -> dict[str, Any]:
    shared: list[Any] = [
        IOBinding,
        NodeArg,
        OrtValue,
        _session.InferenceSession,
        _session.ModelMetadata,
        _session.disable_telemetry_events,
        _session.get_available_providers,
        _session.get_device,
        _session.set_default_logger_severity,
        _session_options.ExecutionMode,
        _session_options.ExecutionOrder,
        _session_options.GraphOptimizationLevel,
        _session_options.RunOptions,
        _session_options.SessionOptions,
    ]
    return {each.__name__: each for each in shared} | {
        "__version__": version,
        "get_all_providers": _session.get_available_providers,
        "get_build_info": lambda: f"Tenon {TENON_VERSION}, in place of ONNX Runtime {version}",
        "get_version_string": lambda: version,
        "enable_telemetry_events": _nothing,
        "preload_dlls": _nothing,
        "set_default_logger_verbosity": _nothing,
        "set_global_thread_pool_sizes": _nothing,
    }


_NEVER_RAISED = (
    "DeviceReset",
    "EPFail",
    "EngineError",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NotFound",
)
# Each name is the class that Tenon raises where ONNX Runtime raises that one.
EXCEPTIONS: dict[str, type[Exception]] = {
    "Fail": Error,
    "InvalidArgument": InputError,
    "InvalidGraph": CompileError,
    "InvalidProtobuf": UnreadableModelError,
    "NoSuchFile": FileNotFoundError,
    "NotImplemented": CompileError,
    "RuntimeException": Error,
    **{name: type(name, (Error,), {}) for name in _NEVER_RAISED},
}

"""Compile ONNX models to native code, and run them.

compile(), load(), check(), fuzz() and inspect() are Tenon's own interface. The other names are ONNX
Runtime's, so that `import tenon as onnxruntime` is the only change that ordinary code needs.
install() makes that change for code that you cannot edit.
"""

from tenon._errors import CompileError, Error, InputError
from tenon._fuzz import fuzz
from tenon._io_binding import IOBinding
from tenon._model import Model, compile, load
from tenon._node_args import NodeArg
from tenon._options import CompileOptions
from tenon._ort_value import OrtValue
from tenon._reports import check, inspect
from tenon._runtime import VERSION as _VERSION
from tenon._session import (
    InferenceSession,
    ModelMetadata,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from tenon._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from tenon._stand_in.install import install
from tenon._stream import Stream
from tenon._values import Port

__version__: str = _VERSION
__all__ = [
    "CompileError",
    "CompileOptions",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "Port",
    "RunOptions",
    "SessionOptions",
    "Stream",
    "check",
    "compile",
    "disable_telemetry_events",
    "fuzz",
    "get_available_providers",
    "get_device",
    "inspect",
    "install",
    "load",
    "set_default_logger_severity",
]

# Pickles and tracebacks then hold the public names, which last, and not those of the files.
for _name in __all__:
    globals()[_name].__module__ = __name__

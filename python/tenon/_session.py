"""ONNX Runtime's InferenceSession, over a Model."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from tenon import _dtypes, _program
from tenon._model import compile
from tenon._options import CompileOptions, PathName
from tenon._outline import outline_of
from tenon._program import ModelSource
from tenon._session_options import RunOptions, SessionOptions
from tenon._values import Port

_PROVIDER = "CPUExecutionProvider"
_NO_VERSION = 2**63 - 1  # As ONNX Runtime reports it.

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """As ONNX spells it: "tensor(float)", "seq(map(int64,tensor(float)))"."""
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Compiles an ONNX file or its bytes, or finds it in the cache. Threads may share it.

    Beyond ONNX Runtime's arguments it takes those of compile(), which override `sess_options`.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: object = None,
        enable_fallback: bool = True,
        libraries: Sequence[PathName] = (),
        cache_bytes: bool = False,
        assume_intact: bool = False,
        **options: Unpack[CompileOptions],
    ) -> None:
        settings = SessionOptions() if sess_options is None else sess_options
        if not isinstance(settings, SessionOptions):
            raise TypeError(f"sess_options must be a tenon.SessionOptions, not {type(settings)}")
        _warn_of_providers(providers)
        if settings.enable_profiling or settings.optimized_model_filepath:
            warnings.warn("Tenon writes neither a profile nor an optimized model", stacklevel=2)

        source = _program.source_of(path_or_bytes)
        outline = outline_of(source)
        # ONNX Runtime keeps its fast kernels at every level, and -O0 has none.
        options.setdefault("level", min(max(int(settings.graph_optimization_level), 1), 3))
        dims = {name: size for name, size in settings._dims.items() if name in outline.dimensions}
        options["dims"] = {**dims, **(options.get("dims") or {})}
        threads = max(settings.intra_op_num_threads, 0)
        self._model = compile(
            source,
            threads=threads,
            libraries=libraries,
            cache_bytes=cache_bytes,
            assume_intact=assume_intact,
            **options,
        )
        self._options = copy.deepcopy(settings)
        self._metadata = ModelMetadata(
            **outline.texts,
            version=_NO_VERSION if outline.version is None else outline.version,
            custom_metadata_map=self._model.metadata,
        )
        self._unnamed_axes = {
            f"{port.name}.{axis}"
            for port in self._model.inputs
            for axis in range(len(port.shape or ()))
        } - outline.dimensions

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the outputs that are named, or all of them for None or an empty list."""
        return self._model._run(input_feed, output_names, run_options, None)

    def get_inputs(self) -> list[NodeArg]:
        return [self._describe(port) for port in self._model.inputs if not port.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [self._describe(port) for port in self._model.inputs if port.has_default]

    def get_outputs(self) -> list[NodeArg]:
        """The shapes are those that Tenon infers, whatever the file declares."""
        return [self._describe(port) for port in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        _warn_of_providers(providers)

    def _describe(self, port: Port) -> NodeArg:
        text = f"tensor({_dtypes.describe(port.dtype).onnx_name})"
        if port.key_dtype is not None:
            text = f"map({_dtypes.describe(port.key_dtype).onnx_name},{text})"
        if port.kind == "sequence":
            text = f"seq({text})"
        shape = [None if axis in self._unnamed_axes else axis for axis in port.shape or ()]
        return NodeArg(port.name, f"optional({text})" if port.optional else text, shape)


def _warn_of_providers(providers: Providers | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != _PROVIDER:
            warnings.warn(f"Tenon has no {name}, and runs on the CPU", stacklevel=3)


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """Tenon has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """Tenon has no log."""

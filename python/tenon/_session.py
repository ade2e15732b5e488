"""ONNX Runtime's InferenceSession, over a Model."""

import copy
import functools
import operator
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from tenon import _node_args, _session_keywords, _session_weights
from tenon._errors import CompileError, InputError, UnreadableModelError
from tenon._io_binding import IOBinding
from tenon._model import Model, compile
from tenon._node_args import NodeArg
from tenon._options import CACHE_BY_DEFAULT
from tenon._origin import ModelSource, outline_of, source_of
from tenon._ort_value import OrtValue
from tenon._profile import Profile
from tenon._session_keywords import SessionKeywords
from tenon._session_options import RunOptions, SessionOptions
from tenon._stand_in import real

if TYPE_CHECKING:
    from concurrent.futures import Executor

_PROVIDER = "CPUExecutionProvider"
_NO_VERSION = 2**63 - 1  # As ONNX Runtime reports it.

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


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

    _model: Model
    _runner: Model | Profile  # Every way of running calls its _run(), and ends in the model's.
    _write_profile: Callable[[], str | None] | None = None
    _profile_start_ns = 0

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: Sequence[str] | None = None,
        enable_fallback: bool = True,
        **options: Unpack[SessionKeywords],
    ) -> None:
        settings = SessionOptions() if sess_options is None else sess_options
        if not isinstance(settings, SessionOptions):
            raise TypeError(f"sess_options must be a tenon.SessionOptions, not {type(settings)}")
        _warn_of_providers(providers)
        profile = Profile(settings.profile_file_prefix) if settings.enable_profiling else None
        source = source_of(path_or_bytes)
        outline = outline_of(source)
        if settings.optimized_model_filepath and not outline.is_compiled:
            real.write_optimized_model(source, settings, disabled_optimizers or ())

        keywords = _session_keywords.resolve(settings, options, outline)
        if not outline.is_compiled:
            source, data = _session_weights.locate(source, settings)
            keywords.setdefault("external_data", data)
        try:
            model = compile(source, None, **keywords)
        except CompileError as error:
            if outline.is_whole or outline.is_compiled:
                raise
            raise UnreadableModelError(*error.args) from None
        self._model = self._runner = model
        self._options = settings._snapshot()
        self._model_path = (
            os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        )
        self._metadata = ModelMetadata(
            **outline.texts,
            version=_NO_VERSION if outline.version is None else outline.version,
            custom_metadata_map=model.metadata,
        )
        # A model takes a past that is left out as empty, but nobody has asked this one for caches.
        is_implied = keywords.get("caches") is CACHE_BY_DEFAULT
        self._pasts = [p.name for p in model.inputs if is_implied and p.cache_partner is not None]
        names = _node_args.names_of_dimensions(model.inputs)
        self._inputs: list[NodeArg] = []
        self._initializers: list[NodeArg] = []
        for port in model.inputs:
            side = self._initializers if port.has_default else self._inputs
            side.append(_node_args.describe(port, outline.inputs.get(port.name), names))
        self._outputs = [
            _node_args.describe(port, outline.outputs.get(port.name), names)
            for port in model.outputs
        ]
        if profile:
            profile.watch(model)
            self._runner = profile
            self._write_profile = weakref.finalize(self, profile.write)
            self._profile_start_ns = profile.start_time_ns

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the outputs that are named, or all of them for None or an empty list."""
        if self._pasts:
            self._demand_pasts(input_feed)
        try:
            return self._runner._run(input_feed, output_names, run_options, None)
        except InputError:
            mended = self._mend(input_feed)
            if mended is None:
                raise
        return self._runner._run(mended, output_names, run_options, None)

    def _demand_pasts(self, feed: Mapping[str, Any]) -> None:
        for name in self._pasts if isinstance(feed, Mapping) else ():
            if feed.get(name) is None:
                raise InputError(f"input '{name}' is missing")

    def _mend(self, feed: Mapping[str, Any]) -> dict[str, Any] | None:
        """The feed as ONNX Runtime reads it, or None if that is as Tenon does."""
        ports = {port.name: port for port in self._model.inputs}
        mended = {name: feed[name] for name in feed if name in ports or feed[name] is not None}
        differs = len(mended) < len(feed)
        for name, value in mended.items():
            takes_strings = (
                name in ports and ports[name].kind == "tensor" and ports[name].dtype == "O"
            )
            if takes_strings and (isinstance(value, list) or getattr(value, "dtype", "") == "O"):
                items = np.asarray(value, dtype=object)
                texts = [x if isinstance(x, str | bytes) else str(x) for x in items.flat]
                differs |= any(map(operator.is_not, texts, items.flat))
                mended[name] = np.array(texts, dtype=object).reshape(items.shape)
        return mended if differs else None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value._value for name, value in input_dict_ort_values.items()}
        return [OrtValue(value) for value in self.run(output_names, feed, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and "" or an error's text."""
        feed, names = dict(input_feed), copy.copy(output_names)
        for argument in self._inputs:
            if argument.name not in feed and not argument.type.startswith("optional"):
                raise InputError(f"input '{argument.name}' is missing")

        def work() -> None:
            try:
                outputs, failure = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, failure)
            except Exception as error:  # Its future, which nobody reads, would hide this.
                sys.excepthook(type(error), error, error.__traceback__)

        _executor(os.getpid()).submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise InputError("the IOBinding belongs to another session")
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._initializers)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def end_profiling(self) -> str:
        """Writes the trace file and returns its name, or "" where no profile is being taken."""
        self._runner = self._model
        return (self._write_profile and self._write_profile()) or ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start_ns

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

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes no profile."""
        return {**vars(self), "_runner": self._model, "_write_profile": None}


@functools.cache
def _executor(process: int) -> "Executor":
    """One for each process, since a forked child lacks its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(len(os.sched_getaffinity(0)), "tenon")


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

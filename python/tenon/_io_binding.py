"""ONNX Runtime's IOBinding: the inputs of a run, and the memory that its outputs go to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from tenon._errors import InputError
from tenon._ort_value import ElementType, OrtValue, array_at, require_cpu
from tenon._session_options import RunOptions

if TYPE_CHECKING:
    from tenon._session import InferenceSession


class IOBinding:
    """Each run reads the inputs where they lie, and writes straight into the outputs' buffers."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._input_names = frozenset(port.name for port in session._model.inputs)
        self._output_ports = {port.name: port for port in session._model.outputs}
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, NDArray[Any] | None] = {}  # None where each run makes its own.
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._input_names:
            raise InputError(f"the model has no input {name!r}; it has {sorted(self._input_names)}")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a `buffer_ptr`, each run gives a new value, of whatever shape."""
        if buffer_ptr is None:
            self._bind_output(name, None)
            return
        require_cpu(device_type)
        if element_type is None or shape is None:
            raise InputError(f"output '{name}': a buffer needs an `element_type` and a `shape`")
        self._bind_output(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue.numpy() if ortvalue.has_value() else None)

    def _bind_output(self, name: str, buffer: NDArray[Any] | None) -> None:
        port = self._output_ports.get(name)
        if port is None:
            raise InputError(f"the model has no output {name!r}; it has {list(self._output_ports)}")
        if buffer is not None and buffer.dtype != port.dtype:
            raise InputError(
                f"output '{name}': the buffer is {buffer.dtype}, but the model gives {port.dtype}"
            )
        self._buffers[name], self._results[name] = buffer, OrtValue(buffer)

    def _run(self, run_options: RunOptions | None) -> None:
        if not self._buffers:
            raise InputError("no output is bound")
        feed = {name: x._value if type(x) is OrtValue else x for name, x in self._inputs.items()}
        self._session._demand_pasts(feed)
        values = self._session._runner._run(feed, self._buffers, run_options, None)
        self._results = dict(zip(self._buffers, map(OrtValue, values), strict=True))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [x._value.copy() if x.is_tensor() else x._value for x in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._buffers, self._results = {}, {}

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """There is no device to wait for."""

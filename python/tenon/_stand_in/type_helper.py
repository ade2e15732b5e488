"""TypeHelper, of onnxruntime.transformers.io_binding_helper, for where the real one is absent.

Packages that only run models, such as Optimum, import it to read a NodeArg's type.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tenon import _dtypes
from tenon._node_args import NodeArg
from tenon._session import InferenceSession

_NUMBERS = {f"tensor({row.onnx_name})": number for number, row in _dtypes.TYPES.items()}


class TypeHelper:
    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        if ort_type not in _NUMBERS:
            raise ValueError(f"{ort_type} is not the type of a tensor")
        return _NUMBERS[ort_type]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        dtype = _dtypes.dtype_of(TypeHelper.ort_type_to_onnx_type(ort_type))
        return bool if dtype.kind == "b" else dtype.type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        name = _dtypes.describe(np.dtype(numpy_type)).numpy_name
        if not hasattr(torch := importlib.import_module("torch"), name):
            raise ValueError(f"torch has no type {name}")
        return getattr(torch, name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        for ort_type, number in _NUMBERS.items():
            if str(torch_type) == f"torch.{_dtypes.TYPES[number].numpy_name}":
                return TypeHelper.ort_type_to_numpy_type(ort_type)
        raise ValueError(f"numpy has no type for {torch_type}")

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_outputs(), name)

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return _types_of(ort_session, TypeHelper.ort_type_to_onnx_type)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _types_of(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _types_of(ort_session, TypeHelper.ort_type_to_torch_type)


def _type_among(arguments: Iterable[NodeArg], name: str) -> str:
    for argument in arguments:
        if argument.name == name:
            return argument.type
    raise ValueError(f"the model has no {name!r}")


def _types_of(session: InferenceSession, translate: Callable[[str], Any]) -> dict[str, Any]:
    return {x.name: translate(x.type) for x in (*session.get_inputs(), *session.get_outputs())}

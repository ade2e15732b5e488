"""Apache TVM and IREE, the optional peers. Both are called from Python, and neither is tuned.

Each compiles the file with its symbols, for this CPU, by its default pipeline.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from abc import abstractmethod
from typing import Any

import numpy as np
import onnx

from bench.engines.engine import Engine, Files
from tests.support.command import Array
from tests.support.model_inputs import Inputs

COMPILE_LIMIT_S = 300


class PythonEngine(Engine):
    """One whose entry point takes the model's inputs in order."""

    _main: Any

    def __init__(self, files: Files, threads: int) -> None:
        graph = onnx.load(files.onnx, load_external_data=False).graph
        weights = {tensor.name for tensor in graph.initializer}
        self._names = [value.name for value in graph.input if value.name not in weights]
        self._several = len(graph.output) > 1

    @abstractmethod
    def _to_device(self, array: Array) -> Any: ...

    @abstractmethod
    def _to_host(self, value: Any) -> Array: ...

    def bind(self, inputs: Inputs) -> None:
        self._arguments = [self._to_device(inputs[name]) for name in self._names]

    def time(self, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            self._results = self._main(*self._arguments)
        return (time.perf_counter() - start) / repeats

    def outputs(self) -> list[Array]:
        return list(map(self._to_host, self._results if self._several else [self._results]))


class Tvm(PythonEngine):
    name = "TVM"
    package = "apache-tvm"

    def __init__(self, files: Files, threads: int) -> None:
        super().__init__(files, threads)
        os.environ["TVM_NUM_THREADS"] = str(threads)
        import tvm
        from tvm.relax.frontend.onnx import from_onnx

        cpu = tvm.target.codegen.llvm_get_system_cpu()
        target = tvm.target.Target({"kind": "llvm", "mcpu": str(cpu), "num-cores": threads})
        executable = tvm.compile(from_onnx(onnx.load(files.onnx)), target)
        self._main = tvm.relax.VirtualMachine(executable, tvm.cpu())["main"]
        self._tensor = tvm.runtime.tensor

    def _to_device(self, array: Array) -> Any:
        return self._tensor(array)

    def _to_host(self, value: Any) -> Array:
        return np.asarray(value.numpy())


class Iree(PythonEngine):
    name = "IREE"
    package = "iree-base-compiler"

    def __init__(self, files: Files, threads: int) -> None:
        super().__init__(files, threads)
        import iree.runtime

        source, built = (files.artifact.with_suffix(suffix) for suffix in (".mlir", ".vmfb"))
        if not built.exists():
            self._tool("import_onnx", files.onnx, "--opset-version=20", "-o", source)
            self._tool(
                "scripts.iree_compile",
                source,
                "--iree-hal-target-device=local",
                "--iree-hal-local-target-device-backends=llvm-cpu",
                "--iree-llvmcpu-target-cpu=host",
                "--iree-llvmcpu-stack-allocation-limit=1048576",
                "--iree-opt-level=O2",
                "--iree-opt-data-tiling",
                "-o",
                built,
            )
        iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
        self._config = iree.runtime.Config("local-task" if threads > 1 else "local-sync")
        code = iree.runtime.VmModule.mmap(self._config.vm_instance, str(built))
        module = iree.runtime.load_vm_module(code, self._config)
        self._main = module[code.function_names[0].removesuffix("$async")]
        self._device_array = iree.runtime.asdevicearray

    @staticmethod
    def _tool(name: str, *words: object) -> None:
        command = [sys.executable, "-m", f"iree.compiler.tools.{name}", *map(str, words)]
        done = subprocess.run(command, capture_output=True, timeout=COMPILE_LIMIT_S, check=False)
        if done.returncode:
            raise RuntimeError(f"{name.removeprefix('scripts.')} refuses the model")

    def _to_device(self, array: Array) -> Any:
        return self._device_array(self._config.device, array)

    def _to_host(self, value: Any) -> Array:
        return np.array(value.to_host())

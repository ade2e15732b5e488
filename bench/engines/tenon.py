"""Tenon, through libtenon_rt.so and through its Python package."""

from __future__ import annotations

import importlib
import statistics
import subprocess
import sys

from bench.engines.engine import Engine, Files, PythonEngine
from bench.probes import time_c_call
from bench.results.run import PYTHON, TENON
from tests.support.command import PROGRAM, Array
from tests.support.model_inputs import Inputs
from tests.support.runtime import Session, library


class Tenon(Engine):
    name = TENON

    @classmethod
    def version(cls) -> str:
        return subprocess.check_output([PROGRAM, "--version"], text=True).split()[-1]

    def __init__(self, files: Files, threads: int) -> None:
        self._session = Session(files.artifact, threads, build=files.build)
        self._run = library(files.build).tenon_run
        self._pasts: dict[str, int] = {}  # The length of each input that is a cache.

    def bind(self, inputs: Inputs) -> None:
        session = self._session
        axes = {name: session.cache_axis(name) for name in inputs}
        self._pasts = {name: inputs[name].shape[axis] for name, axis in axes.items() if axis >= 0}
        session.bind(inputs)

    def time(self, repeats: int) -> float:
        if not self._pasts:
            return self._time_runs(repeats)
        return statistics.fmean(self._time_step() for _ in range(repeats))

    def _time_runs(self, repeats: int) -> float:
        return time_c_call(self._run, [self._session.context, None], repeats)

    def _time_step(self) -> float:
        """The first takes the pasts in. Later ones find them in the context, as a decoder's do."""
        seconds = self._time_runs(1)
        for name in self._pasts:
            self._session.unbind(name)
        self._session.rewind(min(self._pasts.values()))
        return seconds

    def outputs(self) -> list[Array]:
        return self._session.outputs()


class TenonFromPython(PythonEngine):
    name = PYTHON

    def __init__(self, files: Files, threads: int) -> None:
        sys.path.insert(0, str(files.build / "python"))
        self._model = importlib.import_module("tenon").load(files.artifact, threads=threads)
        self._axes = {p.name: p.cache_axis for p in self._model.inputs if p.cache_axis is not None}
        self._stream = self._model.stream() if self._axes else None

    def bind(self, inputs: Inputs) -> None:
        self.inputs = self._next = inputs
        self._fresh = {name: array for name, array in inputs.items() if name not in self._axes}
        self._past = min((inputs[name].shape[axis] for name, axis in self._axes.items()), default=0)

    def run(self) -> object:
        if not self._stream:
            return self._model.run(self.inputs)
        outputs = self._stream.run(self._next)  # As through C, only the first takes the pasts in.
        self._stream.rewind(self._past)
        self._next = self._fresh
        return outputs

    def outputs(self) -> list[Array]:
        return list(self._model.run(self.inputs).values())

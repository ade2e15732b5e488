"""Tenon, through libtenon_rt.so."""

from __future__ import annotations

import statistics
import subprocess

from bench.engines.engine import Engine, Files
from bench.probes import time_c_call
from tests.support.command import PROGRAM, Array
from tests.support.model_inputs import Inputs
from tests.support.runtime import Session, library


class Tenon(Engine):
    name = "Tenon"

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

"""Tenon, through libtenon_rt.so."""

from __future__ import annotations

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
        self._session = Session(files.artifact, threads)

    def bind(self, inputs: Inputs) -> None:
        self._session.bind(inputs)

    def time(self, repeats: int) -> float:
        return time_c_call(library().tenon_run, [self._session.context, None], repeats)

    def outputs(self) -> list[Array]:
        return self._session.outputs()

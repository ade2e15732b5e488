"""The importer's tables and its verdict on a model, through importer.c, beside ONNX's schemas."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import onnx
from onnx.defs import OpSchema

from tests.support.command import BUILD

Operator = tuple[str, str]  # A domain and a name.


class Row(NamedTuple):
    family: str
    since: int
    required_inputs: int
    most_inputs: int
    attributes: list[str]
    note: str


class Importer:
    def __init__(self, questions: IO[str], answers: IO[str], scratch: Path) -> None:
        self._questions, self._answers, self._scratch = questions, answers, scratch
        self.rows: dict[Operator, list[Row]] = {}  # Oldest first.
        while line := self._answer():
            family, domain, name, since, required, most, attributes, note = line.split("\t")
            rows = self.rows.setdefault((domain, name), [])
            rows.append(Row(family, int(since), int(required), int(most), attributes.split(), note))
            rows.sort(key=lambda row: row.since)

    def refusal(self, model: onnx.ModelProto) -> str:
        """Empty where the model is taken."""
        self._scratch.write_bytes(model.SerializeToString())
        print(self._scratch, file=self._questions, flush=True)
        return self._answer()

    def _answer(self) -> str:
        line = self._answers.readline()
        if not line:
            raise RuntimeError("the importer has failed")
        return line.removesuffix("\n")


@contextlib.contextmanager
def open_importer() -> Iterator[Importer]:
    program, pipe = BUILD / "tests/importer", subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(program, stdin=pipe, stdout=pipe, text=True) as process,
    ):
        assert process.stdin and process.stdout
        yield Importer(process.stdin, process.stdout, Path(folder, "model.onnx"))


def standard_schemas() -> dict[Operator, list[OpSchema]]:
    """Each version of each operator, oldest first, but for those that only withdraw it."""
    schemas = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        if not schema.deprecated:
            schemas[schema.domain, schema.name].append(schema)
    return dict(schemas)

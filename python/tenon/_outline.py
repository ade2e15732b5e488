"""The little that the package must know of an ONNX file without starting the compiler."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Bytes = bytes | mmap.mmap
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}

# The fields, by their numbers in onnx.proto, that lead to a data file or a dimension's name.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 11: "input", 12: "output", 15: "sparse"},
    "subgraph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {
        5: "tensor",
        6: "subgraph",
        10: "tensor",
        11: "subgraph",
        22: "sparse",
        23: "sparse",
    },
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "external data"},
}
_TEXTS = {
    ("model", 2): "producer_name",
    ("model", 4): "domain",
    ("model", 6): "description",
    ("graph", 2): "graph_name",
    ("graph", 10): "graph_description",
}


@dataclass
class Outline:
    texts: dict[str, str] = field(default_factory=lambda: dict.fromkeys(_TEXTS.values(), ""))
    version: int | None = None
    dimensions: set[str] = field(default_factory=set)  # The names in the inputs' shapes.
    # The declared shapes, by name.
    inputs: dict[str, list[int | str | None]] = field(default_factory=dict)
    outputs: dict[str, list[int | str | None]] = field(default_factory=dict)
    data_files: set[bytes] = field(default_factory=set)
    is_whole: bool = True  # Otherwise it is for the compiler to say what is wrong.


def outline_of(model: Path | bytes) -> Outline:
    if isinstance(model, bytes):
        return _read_model(model)
    if not model.is_file() or not model.stat().st_size:
        return Outline(is_whole=False)
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return _read_model(data)


def _read_model(data: Bytes) -> Outline:
    outline = Outline()
    pending = [("model", slice(0, len(data)))]
    try:
        while pending:
            pending += _read_message(outline, data, *pending.pop())
    except (IndexError, KeyError):
        outline.is_whole = False
    return outline


def _read_message(
    outline: Outline, data: Bytes, kind: str, span: slice
) -> Iterator[tuple[str, slice]]:
    """Yields the messages inside that are still to be read."""
    if kind == "node" and data.find(b"location", span.start, span.stop) < 0:
        return
    if kind in ("input", "output"):
        name, shape = _read_port(data, span)
        (outline.inputs if kind == "input" else outline.outputs)[name] = shape
        outline.dimensions.update(x for x in shape if kind == "input" and isinstance(x, str))
        return
    if kind == "external data":
        entry = {number: data[at] for number, at in _fields(data, span) if isinstance(at, slice)}
        if entry.get(1, b"").startswith(b"location"):
            outline.data_files.add(entry.get(2, b""))
        return
    for number, value in _fields(data, span):
        if isinstance(value, int):
            if (kind, number) == ("model", 5):
                outline.version = value - (value >> 63 << 64)
        elif child := _CHILDREN[kind].get(number):
            yield child, value
        elif key := _TEXTS.get((kind, number)):
            outline.texts[key] = data[value].decode(errors="replace")


def _read_port(data: Bytes, span: slice) -> tuple[str, list[int | str | None]]:
    def inside(span: slice, wanted: int) -> list[slice]:
        return [at for number, at in _fields(data, span) if number == wanted and type(at) is slice]

    def extent(span: slice) -> int | str | None:
        fields = dict(_fields(data, span))
        if isinstance(size := fields.get(1), int) and size < 2**63:
            return size
        return "".join(data[at].decode(errors="replace") for at in inside(span, 2)) or None

    spans = [span]
    for number in 2, 1, 2, 1:  # The type, the tensor's type, its shape and its dimensions.
        spans = [at for outer in spans for at in inside(outer, number)]
    name = "".join(data[at].decode(errors="replace") for at in inside(span, 1))
    return name, list(map(extent, spans))


def _fields(data: Bytes, span: slice) -> Iterator[tuple[int, int | slice]]:
    at = span.start
    while at < span.stop:
        tag, at = _varint(data, at)
        if tag >> 3 == 0:
            raise IndexError
        if tag & 7 not in (_VARINT, _DELIMITED):
            at += _FIXED_SIZES[tag & 7]
            continue
        value, at = _varint(data, at)
        if tag & 7 == _VARINT:
            yield tag >> 3, value
            continue
        if at + value > span.stop:
            raise IndexError
        yield tag >> 3, slice(at, at + value)
        at += value


def _varint(data: Bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise IndexError

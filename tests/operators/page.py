"""Writes docs/operators.md: python -m tests.operators.page"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

import onnx
from onnx.defs import OpSchema

from tests.operators.importer import Importer, Row, open_importer, standard_schemas
from tests.operators.probe import probe_types, read_examples
from tests.support.command import ROOT

PAGE = ROOT / "docs/operators.md"
OWN_DOMAIN = "ai.onnx"
INTRODUCTION = """\
# Operators

Tenon imports {taken} of the {total} operators in onnx {version}, each from the opset given below
through the newest: {newest}.
It also imports {extra} of ONNX Runtime's own operators, whose types are not listed.
`make docs` writes this page from the importer's tables.

## Refused

- These operators: {refused}.
- Operators of other domains, but for [ONNX Runtime's below](#onnx-runtime-fused-layers) and those
  that the model defines as functions. A refusal lists every such operator at once.
- Complex numbers, for every operator.

## Types

The types are those that the importer took when it was offered each that the operator's newest
schema allows. They are listed under the first input or output that has the type parameter, and
after **not** come any that it refused. Left out are results whose type follows from the node,
and later inputs that can have one type only.

| Word | Types |
| --- | --- |
{groups}
"""
# A word stands for types and for earlier words.
GROUPS = {
    "float8": "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz",
    "float6": "float6e2m3 float6e3m2",
    "floats": "float16 bfloat16 float32 float64",
    "signed": "int8 int16 int32 int64",
    "unsigned": "uint8 uint16 uint32 uint64",
    "integers": "signed unsigned",
    "numbers": "floats integers",
    "basic": "integers float16 float32 float64 bool string",
    "common": "basic bfloat16",
    "all": "common float8 float8e8m0 float4e2m1 int4 uint4 int2 uint2",
}
CONTAINERS = {
    "": "{}",
    "seq": "sequences of ({})",
    "optional": "optionals of ({})",
    "optional(seq": "optional sequences of ({})",
}


def members(word: str) -> set[str]:
    return set().union(*map(members, GROUPS[word].split())) if word in GROUPS else {word}


def abbreviated(names: Iterable[str]) -> str:
    words, rest = [], set(names)
    for group in reversed(GROUPS):
        if rest >= members(group):
            words.append(group)
            rest -= members(group)
    words += sorted(rest, key=lambda name: [part.zfill(2) for part in re.split(r"(\d+)", name)])
    return ", ".join(words)


def describe(types: Iterable[str]) -> str:
    """From a schema's spelling to the names that Tenon's messages use."""
    elements = defaultdict(list)
    for text in types:
        text = re.sub(r"\bfloat\b", "float32", text).replace("double", "float64")
        parts = re.fullmatch(r"(?:(.*)\()?tensor\((\w+)\)+", text)
        container, element = parts.groups("") if parts else ("", text)
        elements[container].append(element)
    return ", ".join(
        form.format(abbreviated(elements[container]))
        for container, form in CONTAINERS.items()
        if container in elements
    )


def types_cell(schema: OpSchema, verdicts: dict[str, dict[str, bool]]) -> str:
    formals = [*schema.inputs, *schema.outputs]
    names = defaultdict(list)
    for parameter, is_taken in verdicts.items():
        taken = describe(text for text in is_taken if is_taken[text])
        refused = describe(text for text in is_taken if not is_taken[text])
        if not taken:
            raise RuntimeError(f"the importer takes no example of {schema.name}")
        name = next(formal.name for formal in formals if formal.type_str == parameter)
        names[f"{taken}, **not** {refused}" if refused else taken].append(f"`{name}`")
    return "; ".join(f"{', '.join(names[types])}: {types}" for types in names)


def limits_cell(rows: list[Row]) -> str:
    if len({row.note for row in rows}) == 1:
        return rows[0].note
    ends = [f"to {row.since - 1}" for row in rows[1:]] + ["on"]
    spans = zip(rows, ends, strict=True)
    return " ".join(f"Opset {row.since} {end}: {row.note}" for row, end in spans if row.note)


def full_name(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def render(importer: Importer) -> str:
    schemas, examples = standard_schemas(), read_examples()
    families: dict[str, list[str]] = {rows[-1].family: [] for rows in importer.rows.values()}
    for operator, rows in sorted(importer.rows.items()):
        types = ""
        if operator in schemas:
            schema = schemas[operator][-1]
            types = types_cell(schema, probe_types(importer, examples[operator], schema))
        cells = (full_name(*operator), str(rows[0].since), types, limits_cell(rows))
        families[rows[-1].family].append(f"| {' | '.join(cells)} |\n")

    versions = onnx.defs.C.schema_version_map()
    standard = importer.rows.keys() & schemas.keys()
    domains = sorted({domain for domain, _ in standard})
    text = INTRODUCTION.format(
        taken=len(standard),
        extra=len(importer.rows) - len(standard),
        total=len(schemas),
        version=onnx.__version__,
        newest=", ".join(f"{versions[d][1]} of {d or OWN_DOMAIN}" for d in domains),
        refused=", ".join(full_name(*op) for op in sorted(schemas.keys() - importer.rows.keys())),
        groups="\n".join(
            f"| {word} | {types.replace(' ', ', ')} |" for word, types in GROUPS.items()
        ),
    )
    for family, lines in families.items():
        text += f"\n## {family}\n\n| Operator | Since | Types | Limits |\n"
        text += "| --- | --- | --- | --- |\n" + "".join(lines)
    return text


if __name__ == "__main__":
    with open_importer() as opened:
        PAGE.write_text(render(opened))

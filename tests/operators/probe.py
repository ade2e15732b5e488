"""Which types an operator takes, found by offering the importer each that its schema allows.

The offers are models of one node, from examples.txt or else from the node suite, in which one of
the schema's type parameters is given another type.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.defs import OpSchema

from tests.operators.importer import Importer, Operator
from tests.support.onnx_suites import suite_folder

# What decides a type parameter that no input has.
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def read_examples() -> dict[Operator, list[onnx.GraphProto]]:
    def by_operator(graphs: Iterator[onnx.GraphProto]) -> dict[Operator, list[onnx.GraphProto]]:
        examples = defaultdict(list)
        for graph in graphs:
            if len(graph.node) == 1:
                examples[graph.node[0].domain, graph.node[0].op_type].append(graph)
        return examples

    texts = Path(__file__).with_name("examples.txt").read_text().split("\n\n")[1:]
    suite = (onnx.load(path).graph for path in sorted(suite_folder("node").glob("*/model.onnx")))
    return by_operator(suite) | by_operator(onnx.parser.parse_graph(f"g {t}") for t in texts)


def element_code(name: str) -> int:
    return int(TensorProto.DataType.Value(name.upper()))


def tensor_in(declared: onnx.TypeProto) -> onnx.TypeProto.Tensor:
    kind = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return tensor_in(getattr(declared, kind).elem_type)
    return declared.tensor_type


def parse_type(text: str, shape: onnx.TensorShapeProto) -> onnx.TypeProto:
    """From a schema's spelling, such as seq(tensor(float)) or map(int64, float)."""
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(parse_type(inner, shape))
    if kind == "optional":
        return helper.make_optional_type_proto(parse_type(inner, shape))
    if kind == "map":
        key, value = re.split(", ?", inner, maxsplit=1)
        return helper.make_map_type_proto(element_code(key), parse_type(value, shape))
    tensor = onnx.TypeProto.Tensor(elem_type=element_code(inner or kind), shape=shape)
    return onnx.TypeProto(tensor_type=tensor)


def restate(declared: onnx.TypeProto, text: str) -> None:
    declared.CopyFrom(parse_type(text, tensor_in(declared).shape))


def model_of(example: onnx.GraphProto, schema: OpSchema) -> onnx.ModelProto:
    opsets = {"": onnx.defs.onnx_opset_version(), schema.domain: schema.since_version}
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    model = helper.make_model(example, opset_imports=imports)
    for output in model.graph.output:
        output.ClearField("type")
    return model


def with_input_type(
    model: onnx.ModelProto, formals: list[str], parameter: str, text: str
) -> Iterator[onnx.ModelProto]:
    (node,) = model.graph.node
    formals = formals + formals[-1:] * len(node.input)  # The last may be variadic.
    names = {x for x, formal in zip(node.input, formals, strict=False) if formal == parameter}
    chosen = [value.type for value in model.graph.input if value.name in names]
    if not chosen:
        return
    before = tensor_in(chosen[0]).elem_type
    for declared in chosen:
        restate(declared, text)
    yield model
    # Two parameters may have to agree, as those of a sequence and of what is inserted.
    for value in model.graph.input:
        if tensor_in(value.type).elem_type == before != TensorProto.UNDEFINED:
            tensor_in(value.type).elem_type = tensor_in(chosen[0]).elem_type
    yield model


def with_result_type(model: onnx.ModelProto, text: str) -> Iterator[onnx.ModelProto]:
    code = element_code(re.findall(r"\w+", text)[-1])
    for attribute in model.graph.node[0].attribute:
        if attribute.name in TYPE_ATTRIBUTES:
            attribute.i = code
            yield model
        elif attribute.name == "value" and attribute.HasField("t"):
            one = np.ones(1, helper.tensor_dtype_to_np_dtype(code))
            attribute.t.CopyFrom(
                numpy_helper.from_array(one.astype(str) if one.dtype == object else one)
            )
            yield model


def offers(
    examples: list[onnx.GraphProto], schema: OpSchema, parameter: str, text: str
) -> Iterator[onnx.ModelProto]:
    """Each example in which something decides the parameter, with that changed."""
    formals = [formal.type_str for formal in schema.inputs]
    for example in examples:
        if parameter in formals:
            yield from with_input_type(model_of(example, schema), formals, parameter, text)
        else:
            yield from with_result_type(model_of(example, schema), text)


def probe_types(
    importer: Importer, examples: list[onnx.GraphProto], schema: OpSchema
) -> dict[str, dict[str, bool]]:
    """For each type parameter that a model can choose, whether each allowed type is taken."""
    parameters = {formal.type_str: formal.types for formal in [*schema.inputs, *schema.outputs]}
    verdicts = {}
    for k, (parameter, types) in enumerate(parameters.items()):
        allowed = sorted(text for text in types if "complex" not in text)
        is_of_interest = k == 0 or len(allowed) > 1
        if is_of_interest and next(offers(examples, schema, parameter, allowed[0]), None):
            verdicts[parameter] = {
                text: not all(map(importer.refusal, offers(examples, schema, parameter, text)))
                for text in allowed
            }
    return verdicts

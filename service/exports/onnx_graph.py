"""A model as an ONNX graph in float64, with an input for each feature.

A graph cannot raise an error that names a row, so a row that /predict would refuse gives NaN.
"""

from importlib.metadata import version

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from service.exports.equation import Equation, Part, equation_of
from service.exports.onnx_expressions import Graph
from service.exports.onnx_tables import corners_of, table_values
from service.features.schema import Feature
from service.features.spec import Variable
from service.model.fitted import FittedModel

# The oldest that look up float64 keys, so that older runtimes load the graph.
_IR_VERSION = 9
_OPSETS = {"": 19, "ai.onnx.ml": 4}
_MEANINGS = {"datetime": "Days since 1970-01-01 UTC.", "boolean": "True or false; as a number, 1 or 0."}


def write_onnx(model: FittedModel, reference: str) -> bytes:
    equation = equation_of(model, "onnx")
    graph = Graph({feature.name for feature in equation.encoder.schema.features})
    outputs = _outputs(graph, equation, _scores(graph, equation))
    inputs = [
        helper.make_tensor_value_info(f.name, _input_type(f), ["rows"], _MEANINGS.get(f.source_type, ""))
        for f in equation.encoder.schema.features
    ]
    result = helper.make_model(
        helper.make_graph(graph.nodes, reference, inputs, outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[
            helper.make_opsetid(*opset) for opset in _OPSETS.items() if opset[0] in {n.domain for n in graph.nodes}
        ],
        producer_name="fitline",
        producer_version=version("fitline"),
    )
    classes = {f"class_{at}": label for at, label in enumerate(equation.classes)}
    helper.set_model_props(result, {"model": reference, "target": model.target.name, **classes})
    serialised: bytes = result.SerializeToString()
    return serialised


def _input_type(feature: Feature) -> int:
    # A boolean that may be missing needs room for NaN.
    if feature.source_type == "boolean" and feature.fill is None:
        return TensorProto.BOOL
    return TensorProto.STRING if feature.source_type == "category" else TensorProto.DOUBLE


def _read(graph: Graph, feature: Feature) -> str:
    """The feature's number or, for a category, its level's position; one past the last if it is unknown.

    A gap that is kept is NaN or, in a category, two past the last.
    """
    value, kind = feature.name, feature.source_type
    fill, gap = None if feature.fill is None or feature.keeps_gaps else feature.fill.real, len(feature.levels) + 1
    if kind == "category":
        gaps = feature.gap_texts if feature.is_open else [] if fill is None else [""]
        table = dict.fromkeys(gaps, gap if fill is None else int(fill)) | feature.positions
        return graph.look_up(value, table, len(feature.levels))
    keys = feature.level_numbers.tolist()
    for code in feature.missing_codes if kind == "number" else ():
        value = graph.add("Where", graph.add("Equal", value, code), np.nan, value)
    if _input_type(feature) == TensorProto.BOOL:
        value = graph.add("Cast", value, to=TensorProto.DOUBLE)
    if fill is not None:
        value = graph.add("Where", graph.add("IsNaN", value), keys[int(fill)] if keys else float(fill), value)
    if not keys:
        return value
    position = graph.look_up(value, {key: at for at, key in enumerate(keys)}, len(keys))
    return graph.add("Where", graph.add("IsNaN", value), gap, position) if feature.keeps_gaps else position


def _scores(graph: Graph, equation: Equation) -> str:
    """rows × sums."""
    encoder, schema, spec = equation.encoder, equation.encoder.schema, equation.encoder.spec
    inputs = {feature.name: _read(graph, feature) for feature in schema.features}
    made = [v for v in spec.variables_and_offset if not encoder.is_feature(v)]
    made = [v for v in made if not v.axis or v.axis.knots is not None]
    # To a comparison, a level is its position as a number, and an unknown one is NaN.
    numeric = inputs | {
        name: graph.add("Gather", np.append(np.arange(len(schema.levels_of(name))), np.nan), inputs[name])
        for name in dict.fromkeys(name for v in made for name in v.expression.columns() if schema.levels_of(name))
    }

    def value_of(variable: Variable) -> str:
        expression = variable.unsmoothed
        if encoder.is_feature(variable) or (variable.axis and expression.function == "column"):
            return inputs[expression.text]
        value = graph.expression(expression.coded(schema.levels_of), numeric)
        if not variable.levels or variable.axis:
            return value
        return graph.look_up(
            value, {float(level): at for at, level in enumerate(variable.levels)}, len(variable.levels)
        )

    values = list(map(value_of, spec.variables))
    numbers = [index for index, variable in enumerate(spec.variables) if not variable.levels]
    places = {index: place for place, index in enumerate(numbers)}
    columns = [graph.column(values[index]) for index in numbers]
    matrix = graph.add("Concat", *columns, axis=1) if columns else ""

    def products(part: Part) -> str:
        variables, shifts, offsets = zip(*part.products, strict=True)
        result = ""
        for indices, amounts in zip(zip(*variables, strict=True), zip(*shifts, strict=True), strict=True):
            factor = graph.add("Gather", matrix, [places[index] for index in indices], axis=1)
            factor = graph.add("Sub", factor, np.array(amounts, np.float64))
            result = graph.add("Mul", result, factor) if result else factor
        return graph.add("Sub", result, np.array(offsets, np.float64)) if any(offsets) else result

    summands = []
    for part in equation.parts:
        if not part.categories:
            summands.append(graph.add("MatMul", products(part), part.weights))
            continue
        padded = np.pad(part.weights, [(0, 1)] * len(part.categories) + [(0, 0)] * 2)
        levels = [graph.column(values[index]) for index in part.categories]
        weights = graph.add("GatherND", padded, graph.add("Concat", *levels, axis=1))
        if part.products[0].variables:
            weights = graph.add("MatMul", graph.column(products(part)), weights)
        summands.append(graph.add("Squeeze", weights, [1]))
    corners = {index: corners_of(graph, axis, values[index]) for index, axis in encoder.axes.items()}
    for own, cells in equation.tables:
        summands.append(table_values(graph, [encoder.axes[at] for at in own], [corners[at] for at in own], cells))
    summands = [graph.add("Sum", *summands, equation.constants[None])]
    for beyond, end in zip(("Less", "Greater"), equation.held_within, strict=True):
        summands = (
            summands if end is None else [graph.add("Where", graph.add(beyond, summands[0], end), end, *summands)]
        )
    for variable, value in zip(spec.variables, values, strict=True):
        if variable.axis and variable.axis.knots is not None:
            # An input that is not finite spoils the row, unless that is for a gap which the feature takes.
            flaw = graph.flaw(value)
            for name in variable.expression.columns():
                if encoder.schema.feature(name).keeps_gaps:
                    flaw = graph.add("Where", graph.add("IsNaN", inputs[name]), 0.0, flaw)
            summands.append(graph.column(flaw))
        elif variable.levels and not schema.feature(variable.expression.columns()[0]).is_open:
            summands.append(graph.add("Gather", [[0.0]] * len(variable.levels) + [[np.nan]], value))
    if spec.offset:
        takes_it = np.eye(1, len(equation.constants), equation.scores - 1)
        summands.append(graph.add("MatMul", graph.column(value_of(spec.offset)), takes_it))
    return graph.add("Sum", *summands)


def _outputs(graph: Graph, equation: Equation, scores: str) -> list[ValueInfoProto]:
    flaw = graph.add("ReduceSum", graph.flaw(scores), [1])
    if equation.limits:
        distances = graph.add("Abs", graph.add("Slice", scores, [equation.scores], [len(equation.constants)], [1]))
        beyond = graph.add("Where", graph.add("Greater", distances, equation.limits), np.nan, 0.0)
        flaw = graph.add("Add", flaw, graph.add("ReduceSum", beyond, [1]))
        scores = graph.add("Slice", scores, [0], [equation.scores], [1])
    scores = graph.add("Add", scores, flaw)
    if not equation.classes:
        prediction = graph.add("Squeeze", graph.inverse(equation.inverse_of, scores), [1], output="prediction")
        return [helper.make_tensor_value_info(prediction, TensorProto.DOUBLE, ["rows"])]
    count = len(equation.classes)
    best = graph.add("Where", graph.add("IsNaN", flaw), count, graph.add("ArgMax", scores, axis=1))
    label = graph.add("Gather", [*equation.classes, ""], graph.add("Squeeze", best, [1]), output="prediction")
    probabilities = graph.add("Add", graph.add("Softmax", scores, axis=1), flaw, output="probabilities")
    return [
        helper.make_tensor_value_info(label, TensorProto.STRING, ["rows"]),
        helper.make_tensor_value_info(probabilities, TensorProto.DOUBLE, ["rows", count]),
    ]

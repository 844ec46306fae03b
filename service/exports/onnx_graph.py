"""A model as an ONNX graph in float64, with an input for each feature.

A graph cannot raise an error that names a row, so a row that /predict would refuse gives NaN.
"""

import itertools
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from service.exports.formula import Formula, Part, formula_of, source_type
from service.features.feature import Feature
from service.model.fitted import FittedModel

# The oldest that look up float64 keys, so that older runtimes load the graph.
_IR_VERSION = 9
_OPSETS = {"": 19, "ai.onnx.ml": 4}
_MEANINGS = {"datetime": "Days since 1970-01-01 UTC.", "boolean": "True or false; as a number, 1 or 0."}


class _Graph:
    def __init__(self, reserved: set[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._reserved = reserved
        self._numbers = itertools.count()

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """An input is a name, or else a constant. Gives the name of the result."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = self._name(output)
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def look_up(self, value: str, table: dict[Any, int], default: int) -> str:
        keys, results = _tensor(list(table)), _tensor(list(table.values()))
        return self.add(
            "LabelEncoder",
            value,
            domain="ai.onnx.ml",
            keys_tensor=keys,
            values_tensor=results,
            default_tensor=_tensor([default]),
        )

    def _constant(self, value: Any) -> str:
        self.constants.append(_tensor(value, self._name(None)))
        return self.constants[-1].name

    def _name(self, wanted: str | None) -> str:
        name = wanted or f"_{next(self._numbers)}"
        while name in self._reserved:
            name += "_"
        return name


def write_onnx(model: FittedModel, reference: str) -> bytes:
    formula = formula_of(model, "onnx")
    graph = _Graph({feature.name for feature in formula.features})
    outputs = _outputs(graph, formula, _scores(graph, formula))
    inputs = [
        helper.make_tensor_value_info(f.name, _input_type(f), ["rows"], _MEANINGS.get(source_type(f), ""))
        for f in formula.features
    ]
    result = helper.make_model(
        helper.make_graph(graph.nodes, reference, inputs, outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="fitline",
        producer_version=version("fitline"),
    )
    classes = {f"class_{at}": label for at, label in enumerate(formula.classes)}
    helper.set_model_props(result, {"model": reference, "target": model.target.name, **classes})
    serialised: bytes = result.SerializeToString()
    return serialised


def _input_type(feature: Feature) -> int:
    # A boolean that may be missing needs room for NaN.
    if source_type(feature) == "boolean" and feature.fill is None:
        return TensorProto.BOOL
    return TensorProto.STRING if source_type(feature) == "category" else TensorProto.DOUBLE


def _read(graph: _Graph, feature: Feature) -> str:
    """The feature's number or, for a category, its level's position; one past the last if it is unknown."""
    value, kind = feature.name, source_type(feature)
    fill = None if feature.fill is None else feature.fill.real
    if kind == "category":
        table = ({} if fill is None else {"": int(fill)}) | feature.positions
        return graph.look_up(value, table, len(feature.levels))
    keys = [float(level == "true" if kind == "boolean" else level) for level in feature.levels]
    if _input_type(feature) == TensorProto.BOOL:
        value = graph.add("Cast", value, to=TensorProto.DOUBLE)
    if fill is not None:
        value = graph.add("Where", graph.add("IsNaN", value), keys[int(fill)] if keys else float(fill), value)
    return graph.look_up(value, {key: at for at, key in enumerate(keys)}, len(keys)) if keys else value


def _scores(graph: _Graph, formula: Formula) -> str:
    """rows × scores."""
    values = [_read(graph, feature) for feature in formula.features]
    numbers = [index for index, feature in enumerate(formula.features) if not feature.levels]
    places = {index: place for place, index in enumerate(numbers)}
    columns = [graph.add("Unsqueeze", values[index], [1]) for index in numbers]
    matrix = graph.add("Concat", *columns, axis=1) if columns else ""

    def products(part: Part) -> str:
        features, shifts, offsets = zip(*part.products, strict=True)
        result = ""
        for indices, amounts in zip(zip(*features, strict=True), zip(*shifts, strict=True), strict=True):
            factor = graph.add("Gather", matrix, [places[index] for index in indices], axis=1)
            factor = graph.add("Sub", factor, np.array(amounts, np.float64))
            result = graph.add("Mul", result, factor) if result else factor
        return graph.add("Sub", result, np.array(offsets, np.float64)) if any(offsets) else result

    summands = []
    for part in formula.parts:
        if not part.categories:
            summands.append(graph.add("MatMul", products(part), part.weights))
            continue
        padded = np.pad(part.weights, [(0, 1)] * len(part.categories) + [(0, 0)] * 2)
        levels = [graph.add("Unsqueeze", values[index], [1]) for index in part.categories]
        weights = graph.add("GatherND", padded, graph.add("Concat", *levels, axis=1))
        if part.products[0].features:
            weights = graph.add("MatMul", graph.add("Unsqueeze", products(part), [1]), weights)
        summands.append(graph.add("Squeeze", weights, [1]))
    for feature, value in zip(formula.features, values, strict=True):
        if feature.levels:
            summands.append(graph.add("Gather", [[0.0]] * len(feature.levels) + [[np.nan]], value))
    return graph.add("Sum", *summands, formula.constants[None])


def _outputs(graph: _Graph, formula: Formula, scores: str) -> list[ValueInfoProto]:
    # Zero, or NaN where any score is not finite.
    flaw = graph.add("ReduceSum", graph.add("Sub", scores, scores), [1])
    scores = graph.add("Add", scores, flaw)
    if not formula.classes:
        prediction = graph.add("Squeeze", scores, [1], output="prediction")
        return [helper.make_tensor_value_info(prediction, TensorProto.DOUBLE, ["rows"])]
    count = len(formula.classes)
    best = graph.add("Where", graph.add("IsNaN", flaw), count, graph.add("ArgMax", scores, axis=1))
    label = graph.add("Gather", [*formula.classes, ""], graph.add("Squeeze", best, [1]), output="prediction")
    probabilities = graph.add("Add", graph.add("Softmax", scores, axis=1), flaw, output="probabilities")
    return [
        helper.make_tensor_value_info(label, TensorProto.STRING, ["rows"]),
        helper.make_tensor_value_info(probabilities, TensorProto.DOUBLE, ["rows", count]),
    ]


def _tensor(value: Any, name: str | None = None) -> TensorProto:
    is_text = isinstance(value, list) and isinstance(value[0], str)
    return numpy_helper.from_array(np.array(value, object if is_text else None), name)

"""A model's schema and spec as they are stored."""

from collections.abc import Sequence
from itertools import starmap

from msgspec import Struct

from service.features.encoder import Encoder
from service.features.schema import Feature, InputSchema
from service.features.spec import Component, ModelSpec, Variable
from service.features.transforms import Expression
from service.model.storage.arrays import Index, Number, pack_number, unpack_number
from service.tabular.schema import ColumnType
from service.tabular.spelling import Spelling

# Far more than a formula can make. Steps that share others could otherwise stand for a tree of any size.
_MOST_NODES, _MOST_DEPTH = 20_000, 200


class StoredFeature(Struct, omit_defaults=True, gc=False):
    name: str
    type: ColumnType
    levels: tuple[str, ...] = ()
    level_type: ColumnType = "category"
    minimum: float | None = None
    maximum: float | None = None
    fill: Number | None = None
    spelling: Index | None = None
    is_key: bool = False
    is_open: bool = False


class StoredStep(Struct, omit_defaults=True):
    """An expression, whose arguments are earlier steps."""

    function: str
    text: str
    arguments: tuple[Index, ...] = ()
    constants: tuple[float | str, ...] = ()


class StoredVariable(Struct, omit_defaults=True, gc=False):
    name: str
    centre: Number = 0.0
    step: Index | None = None
    """None for the column of its name."""
    categorical: bool = False
    levels: tuple[str, ...] | None = None
    """None where they are its column's."""
    reference: str | None = None


class StoredEncoder(Struct, omit_defaults=True):
    features: list[StoredFeature]
    target: StoredFeature
    spellings: list[Spelling]
    variables: list[StoredVariable]
    effects: Sequence[Sequence[tuple[tuple[Index, ...], Index, bool]]]
    """Each component's variables, its degree, and whether it keeps every level."""
    response: StoredVariable
    intercept: bool
    centred_products: bool
    steps: list[StoredStep] = []
    weights: StoredFeature | None = None
    offset: StoredVariable | None = None
    time: StoredFeature | None = None


def pack_encoder(encoder: Encoder) -> StoredEncoder:
    schema, spec = encoder.schema, encoder.spec
    spellings: dict[Spelling, int] = {}
    steps: dict[Expression, int] = {}
    columns = {feature.name: feature for feature in (*schema.features, schema.target)}

    def feature(f: Feature) -> StoredFeature:
        fill = None if f.fill is None or f.keeps_gaps else pack_number(f.fill)
        spelling = None if f.spelling is None else spellings.setdefault(f.spelling, len(spellings))
        return StoredFeature(
            f.name, f.type, f.levels, f.level_type, f.minimum, f.maximum, fill, spelling, f.is_key, f.is_open
        )

    def variable(v: Variable) -> StoredVariable:
        is_column = v.expression.function == "column" and v.expression.text == v.name
        for part in () if is_column else v.expression.walk():
            steps.setdefault(part, len(steps))
        levels = None if is_column and v.levels == columns[v.name].levels else v.levels
        step = None if is_column else steps[v.expression]
        return StoredVariable(v.name, pack_number(v.centre), step, v.categorical, levels, v.reference)

    weights, time = (feature(f) if f else None for f in (schema.weights, schema.time))
    stored = StoredEncoder(
        features=list(map(feature, schema.features)),
        target=feature(schema.target),
        weights=weights,
        time=time,
        spellings=list(spellings),
        variables=list(map(variable, spec.variables)),
        effects=spec.effects,
        response=variable(spec.response),
        offset=None if spec.offset is None else variable(spec.offset),
        intercept=spec.intercept,
        centred_products=spec.centred_products,
    )
    stored.steps = pack_steps(steps)
    return stored


def pack_steps(places: dict[Expression, int]) -> list[StoredStep]:
    return [StoredStep(e.function, e.text, tuple(map(places.__getitem__, e.arguments)), e.constants) for e in places]


def unpack_feature(f: StoredFeature, spellings: list[Spelling]) -> Feature:
    fill = None if f.fill is None else unpack_number(f.fill)
    spelling = None if f.spelling is None else spellings[f.spelling]
    return Feature(f.name, f.type, f.levels, f.level_type, f.minimum, f.maximum, fill, spelling, f.is_key, f.is_open)


def unpack_encoder(stored: StoredEncoder) -> Encoder:
    features = tuple(unpack_feature(f, stored.spellings) for f in stored.features)
    target = unpack_feature(stored.target, stored.spellings)
    columns, expressions = {feature.name: feature for feature in (*features, target)}, unpack_steps(stored.steps)

    def variable(v: StoredVariable) -> Variable:
        expression = Expression.column(v.name) if v.step is None else expressions[v.step]
        levels = columns[v.name].levels if v.levels is None else v.levels
        return Variable(v.name, expression, v.categorical, levels, v.reference, unpack_number(v.centre))

    spec = ModelSpec(
        tuple(map(variable, stored.variables)),
        tuple([tuple(starmap(Component, effect)) for effect in stored.effects]),
        variable(stored.response),
        stored.intercept,
        None if stored.offset is None else variable(stored.offset),
        stored.centred_products,
    )
    weights, time = (unpack_feature(f, stored.spellings) if f else None for f in (stored.weights, stored.time))
    return Encoder(InputSchema(features, target, weights, time), spec)


def unpack_steps(steps: list[StoredStep]) -> list[Expression]:
    made: list[Expression] = []
    sizes: list[int] = []
    depths: list[int] = []
    for step in steps:
        made.append(Expression(step.function, tuple(made[at] for at in step.arguments), step.constants, step.text))
        sizes.append(1 + sum(sizes[at] for at in step.arguments))
        depths.append(1 + max((depths[at] for at in step.arguments), default=0))
        if sizes[-1] > _MOST_NODES or depths[-1] > _MOST_DEPTH:
            raise ValueError("an expression's size")
    return made

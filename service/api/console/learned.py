"""What a model's page leads with: its features in order, and with groups, how their coefficients differ."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from service.analysis.partial_effects import ranked_features
from service.model.fitted import FittedModel
from service.plots.catalog import linear_scale

# Ranking takes a few milliseconds for each group, and so do average effects.
_GROUPS_RANKED = 20
_MOST_GROUPS_AVERAGED = 300


@dataclass(frozen=True)
class Learned:
    terms: dict[str, set[str]]
    """By feature, the most important first: the names of the terms that it is in."""
    scale: str
    """What their coefficients measure."""
    averaged: bool
    """Whether effects over all its rows are quick enough for a page."""


def learned(model: FittedModel) -> Learned:
    """Features go by their mean rank in an even sample of the groups, so that one wild fit decides nothing."""
    fitted = np.flatnonzero(~model.groups.failed(np.arange(len(model.groups))))
    sample = [model.alone(group) for group in fitted[:: -(-len(fitted) // _GROUPS_RANKED)].tolist()]
    points, terms = Counter[str](), dict[str, set[str]]()
    for alone in sample:
        points.update({name: len(model.schema.features) - rank for rank, name in enumerate(ranked_features(alone))})
        for name, term in zip(alone.spec.names, alone.spec.terms, strict=True):
            for feature in (feature for factor in term for feature in alone.spec.sources[factor.variable]):
                terms.setdefault(feature, set()).add(name)
    ranked = {name: terms.get(name, set()) for name, _ in points.most_common()}
    scale = "log odds" if model.classes[2:] else linear_scale(sample[0])
    return Learned(ranked, scale, len(fitted) <= _MOST_GROUPS_AVERAGED)

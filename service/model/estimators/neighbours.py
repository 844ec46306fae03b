"""The estimator of knn, which keeps the training rows."""

from dataclasses import dataclass
from typing import ClassVar

from service.features.encoder import Encoded
from service.model.checks import Checks, is_array
from service.model.estimators.row_estimator import RowEstimator
from service.model.fitted import FittedModel
from service.numerics.arrays import Array
from service.numerics.neighbours import Neighbours


@dataclass(frozen=True)
class NearestNeighbours(RowEstimator):
    """An estimator that answers with the mean target, or the shares of the classes, among the nearest training rows."""

    gives_log_odds: ClassVar[bool] = False
    keeps_rows: ClassVar[bool] = True

    neighbours: Neighbours

    def scores(self, rows: Encoded, repeatable: bool = True) -> Array:
        return self.neighbours.predict(rows.design.matrix())

    def prepare(self) -> None:
        _ = self.neighbours.places

    def work(self, width: int, interval: bool) -> int:
        points, k = self.neighbours.points, self.neighbours.k
        # In few dimensions a tree visits only the points near the row.
        visited = 200 * (k + 8) << min(points.shape[1] // 2, 40)
        return int(min(points.size, visited) + 20 * k * (points.shape[1] + self.neighbours.classes))

    @property
    def nbytes(self) -> int:
        """Its memory, with the search tree."""
        return 4 * self.neighbours.points.nbytes + 2 * self.neighbours.targets.nbytes

    def checks(self, model: FittedModel) -> Checks:
        encoder = model.encoder
        near, width, classes = self.neighbours, encoder.width, len(encoder.schema.target.levels)
        yield "points", is_array(near.points, (None, width - 1), "f") and is_array(near.scale, (width - 1,), "f")
        count = len(near.points)
        yield "targets", is_array(near.targets, (count,), "i" if classes else "f") and near.classes == classes
        yield "classes", not classes or bool(((near.targets >= 0) & (near.targets < classes)).all())
        yield "k", 1 <= near.k <= count and bool((near.scale > 0).all())
        yield "weights", near.weights is None or (is_array(near.weights, (count,), "f") and near.weights.min() > 0)

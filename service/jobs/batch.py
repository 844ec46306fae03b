"""Batch scoring in a work process. Its parent imports this too, so the heavy import waits until it is used."""

from service.jobs.workbench import Workbench
from service.serving.batch_request import BatchRequest, BatchSummary
from service.serving.predictor import Predictor


def score_batch(bench: Workbench, name: str, version: int, request: BatchRequest) -> BatchSummary:
    from service.serving.batch import score_table

    return score_table(Predictor(bench.model(name, version)), request, bench.settings)

"""Batch scoring."""

from service.jobs.workbench import Workbench
from service.serving.batch.request import BatchRequest, BatchSummary
from service.serving.predictor import Predictor


def score_batch(bench: Workbench, name: str, version: int, request: BatchRequest) -> BatchSummary:
    from service.serving.batch.scoring import score_table

    return score_table(Predictor(bench.model(name, version)), request, bench.settings)

"""Batch scoring."""

from service.jobs.context import TaskContext
from service.serving.batch.request import BatchRequest, BatchSummary


def score_batch(context: TaskContext, name: str, version: int, request: BatchRequest) -> BatchSummary:
    from service.serving.batch.scoring import score_table

    return score_table(context.served.get(f"{name}@{version}").predictor, request, context.settings)

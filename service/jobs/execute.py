"""Carries out one job in a work process, from reading its table to storing its version."""

import time
from contextlib import suppress
from functools import partial

import orjson

from service.errors import NotFound
from service.jobs.context import TaskContext
from service.jobs.requests import UpdateRequest
from service.jobs.tasks.performance import monitor_for
from service.limits import check_servable
from service.model.fitted import FittedModel
from service.model.predictor import Predictor
from service.model.storage.codec import encode
from service.monitoring.scoring import score_new_rows
from service.rows.chosen import model_rows
from service.store.backend import DatabaseDown
from service.store.checksums import ModelDamaged
from service.store.damaged_rows import naming_damaged_row
from service.store.leases import AliasMoved, Lease
from service.store.performance import NewRecord
from service.store.references import LIVE, split_reference
from service.store.versions import NewVersion
from service.tabular.table import Table
from service.training.fit import fit
from service.training.promotion import Succession, check_same_target
from service.training.request import FitRequest
from service.training.update import update
from service.training.update_guards import check_plausible

Outcome = tuple[NewVersion, dict[str, int | None], NewRecord | None]
"""A version, where aliases must still point for it to stand, and how its parent did on an update's rows."""


def execute(context: TaskContext, lease: Lease) -> None:
    # Closed only after the job has ended, as unmapping a large file takes milliseconds.
    table = context.table(context.store.datasets.get(lease.dataset)) if lease.dataset else None
    while True:
        with suppress(AliasMoved):
            _store(context, lease, _fit(context, lease, table) if table else _update(context, lease))
            return


def _fit(context: TaskContext, lease: Lease, table: Table) -> Outcome:
    with naming_damaged_row("this job"):
        request = FitRequest.model_validate_json(lease.request)
    models, contested = context.store.models, request.promote == "if_better"
    number = models.find_version(lease.model, LIVE) if contested else None
    live = _readable(context, lease.model, number)
    refitted = context.model(lease.model, int(lease.base)) if lease.base else None
    known_where = models.has_where(lease.model, LIVE, request.where)
    with context.job_passes() as passes:
        model = fit(request, table, passes, context.settings, live, known_where, refitted)
        check_servable(Predictor(model).nbytes, context.settings)
        check_same_target(request, model.target.name, models.target_of(lease.model, LIVE))
        if request.promote is None:
            number = models.find_version(lease.model, LIVE)
            live = _readable(context, lease.model, number)
        refusal = None
        if number:
            with model_rows(model, table, passes, context.settings, own=True) as rows:
                refusal = Succession(model, live, rows, passes).held_back('fit with "promote": true')
    if refusal:
        model = model.warned(refusal)
    context.report("storing")
    new = NewVersion(
        name=lease.model,
        origin="fit",
        report=model.report,
        encoded=encode(model),
        alias=None if refusal or request.promote is False else LIVE,
        dataset=lease.dataset,
        request=lease.request,
        groups=model.groups,
        by_group=model.by_group,
    )
    return new, {LIVE: number} if contested else {}, None


def _readable(context: TaskContext, name: str, version: int | None) -> FittedModel | None:
    with suppress(ModelDamaged, NotFound):  # Any fit is better than a version that cannot be read, or is gone.
        return context.model(name, version) if version else None
    return None


def _update(context: TaskContext, lease: Lease) -> Outcome:
    with naming_damaged_row("this job"):
        request = UpdateRequest.model_validate_json(lease.request)
    reference = f"{lease.model}@{lease.base}"
    name, parent = context.store.models.resolve(reference)
    selector = split_reference(reference)[1]
    alias = selector if isinstance(selector, str) else None
    earlier = context.model(name, parent)
    # The alias may have moved to another schema since the rows were read.
    stored, limits = context.store.files.open(lease.job, request.table), context.settings
    with context.job_passes() as passes, model_rows(earlier, stored, passes, limits) as table:
        monitor = monitor_for(context, name, parent, earlier, table.info)
        check = partial(check_plausible, earlier, monitor.bias_test.usual.tail if monitor.bias_test else 0)
        scored = score_new_rows(earlier, monitor, table, passes, limits, None if request.force else check)
        model = update(earlier, table, passes, limits, request.forgetting, request.force)
    checked = alias == LIVE and request.promote is None and not request.force
    if refusal := checked and Succession(model, earlier).held_back("send the rows again with `force=true`"):
        model = model.warned(refusal)
    new = NewVersion(
        name=name,
        origin="update",
        report=model.report,
        encoded=encode(model),
        alias=None if refusal or request.promote is False else alias or (LIVE if request.promote else None),
        parent=parent,
        groups=model.groups,
        by_group=model.by_group,
        request=orjson.dumps({"forgetting": request.forgetting, "rows": request.table.rows}).decode(),
    )
    return new, {alias: parent} if alias else {}, NewRecord(name, parent, monitor, scored and scored.learned())


def _store(context: TaskContext, lease: Lease, outcome: Outcome) -> None:
    """A finished fit waits out a database restart. Trying twice is safe: a job ends only once."""
    while True:
        try:
            return context.store.leases.succeed(lease, *outcome)
        except DatabaseDown as error:
            if error.code == "disk_full":
                raise
            time.sleep(0.5)

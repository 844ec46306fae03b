import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import pytest

from service.errors import FitlineError, Invalid, Notice
from service.store.backend import disk_full
from service.store.idempotency import Repeated, Ticket
from service.store.leases import AliasMoved
from tests.support.conditions import wait_for
from tests.support.stored import add_dataset, new_version


@pytest.fixture
def submit(each_new_site):
    dataset = add_dataset(each_new_site)
    return lambda name="m": each_new_site.store.jobs.submit_fit(name, dataset.id, "{}", "request", None)


def expire(site):
    site.sql("UPDATE jobs SET lease_until = lease_until - 1000")
    with patch("service.store.leases.GRACE_SECONDS", 0):
        site.store.leases.recover_expired()


def test_each_job_goes_to_one_of_many_claimants(store, submit):
    jobs = [submit(f"m{number}").id for number in range(30)]
    with ThreadPoolExecutor(6) as threads:
        claimed = list(threads.map(lambda _: store.leases.claim(), range(40)))
    assert sorted(lease.job for lease in claimed if lease) == sorted(jobs)


def test_one_models_jobs_run_in_order_without_holding_up_others(store, submit):
    first, second, other = submit("a"), submit("a"), submit("b")
    lease = store.leases.claim()
    assert [lease.job, store.leases.claim().job, store.leases.claim()] == [first.id, other.id, None]
    store.leases.succeed(lease, new_version("a"), {})
    assert store.leases.claim().job == second.id


def test_a_worker_that_lost_its_lease_cannot_end_the_job(each_new_site, store, submit):
    job, stale = submit(), store.leases.claim()
    store.leases.recover_expired()
    assert store.leases.heartbeat(stale, 0.5)
    assert store.jobs.get(job.id).progress == 0.5
    expire(each_new_site)
    fresh = store.leases.claim()

    assert not store.leases.heartbeat(stale, 0.6)
    store.leases.succeed(stale, new_version(encoded=b"stale"), {})
    store.leases.crashed(stale, "it died")
    assert store.jobs.get(job.id).status == "running"
    for _ in range(2):
        store.leases.succeed(fresh, new_version(encoded=b"fresh"), {})
    assert each_new_site.sql("SELECT version, data FROM model_parts") == [(1, b"fresh")]
    assert [store.leases.has_succeeded(lease) for lease in (stale, fresh)] == [False, True]


def test_only_crashes_use_up_attempts(each_new_site, store, submit):
    job = submit()
    for _ in range(5):
        store.leases.give_back(store.leases.claim())
    for _ in range(3):
        assert store.leases.claim()
        expire(each_new_site)
    error = store.jobs.get(job.id).error
    assert error.code == "worker_died"
    assert "stopped answering" in error.detail


def test_a_cancelled_job_stores_nothing(store, submit):
    job, lease = submit(), store.leases.claim()
    store.jobs.cancel(job.id)
    store.leases.succeed(lease, new_version(), {})
    assert store.jobs.get(job.id).status == "cancelled"
    assert store.models.page(None, 10) == ([], None)


def test_a_result_is_refused_once_its_alias_has_moved(store, submit):
    store.models.add(new_version(), None)
    job, lease = submit(), store.leases.claim()
    store.models.add(new_version(), None)
    with pytest.raises(AliasMoved):
        store.leases.succeed(lease, new_version(), {"live": 1})
    store.leases.succeed(lease, new_version(), {"live": 2})
    assert store.jobs.get(job.id).version == 3


def test_a_job_has_a_stage_while_it_runs_and_an_outcome_once_it_has_ended(store, submit):
    def seen(job):
        job = store.jobs.get(job.id)
        return job.stage, job.promoted, job.warnings

    job, lease = submit(), store.leases.claim()
    store.leases.heartbeat(lease, 0.4, "fold 2 of 5")
    assert seen(job) == ("fold 2 of 5", None, [])
    store.leases.give_back(lease)
    assert seen(job) == (None, None, [])
    store.jobs.cancel(job.id)
    assert seen(job) == (None, False, [])

    for alias in ("live", None):
        job, lease, new = submit(), store.leases.claim(), new_version(alias=alias)
        new = replace(new, report=new.report.model_copy(update={"warnings": [Notice("odd", "Column 'a\0b' is odd.")]}))
        store.leases.heartbeat(lease, 0.9, "storing")
        store.leases.succeed(lease, new, {})
        assert seen(job) == (None, alias == "live", new.report.warnings)


def test_a_lease_is_not_lost_for_time_in_which_nobody_could_renew_it(each_new_site, store, submit, monkeypatch):
    monkeypatch.setattr("service.store.leases.GRACE_SECONDS", 0.1)
    monkeypatch.setattr("service.store.leases._PROMPT_SECONDS", 0.1)
    job, lease = submit(), store.leases.claim()
    each_new_site.sql("UPDATE jobs SET lease_until = lease_until - 1000")
    store.leases.recover_expired()
    with ThreadPoolExecutor(1) as thread, store.database.write():
        recovery = thread.submit(store.leases.recover_expired)
        wait_for(recovery.running, "the recovery")
        time.sleep(0.4)
    recovery.result()
    assert store.leases.heartbeat(lease, 0.5)

    each_new_site.sql("UPDATE jobs SET lease_until = lease_until - 1000")
    wait_for(lambda: store.leases.recover_expired() or store.jobs.get(job.id).status == "queued", "the takeover")


def test_small_jobs_can_be_claimed_newest_first(each_new_site, store, submit):
    first, second, _behind_first = submit("a"), submit("b"), submit("a")
    large = add_dataset(each_new_site, "large")
    each_new_site.sql("UPDATE datasets SET rows = 100001 WHERE name = 'large'")
    store.jobs.submit_fit("c", large.id, "{}", "request", None)
    assert store.leases.claim_small([second.id]).job == first.id
    assert store.leases.claim_small([]).job == second.id
    assert store.leases.claim_small([]) is None


@pytest.mark.parametrize(
    ("error", "frees"),
    [
        (disk_full(), True),
        (Invalid("out_of_memory", ""), True),
        (FitlineError("worker_died", ""), True),
        (Invalid("implausible_rows", ""), False),
    ],
)
def test_a_job_that_fails_in_passing_frees_its_idempotency_key(site, error, frees):
    store, dataset = site.store, add_dataset(site)

    def submit():
        try:
            return store.jobs.submit_fit("m", dataset.id, "{}", "request", Ticket("key", "request")).id
        except Repeated as repeated:
            return repeated.result

    first = submit()
    store.leases.fail(store.leases.claim(), error)
    second = submit()
    assert (second != first, submit()) == (frees, second)

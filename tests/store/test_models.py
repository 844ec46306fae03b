import random

import pytest

from service.store.idempotency import Repeated, Ticket
from tests.support.stored import new_version


def test_a_large_model_comes_back_whole(store):
    encoded = random.Random(1).randbytes(9_000_000)
    assert store.models.encoded("m", store.models.add(new_version(encoded=encoded), None)) == encoded


def test_any_term_and_a_complex_estimate_reach_the_plain_rows(each_new_site, store):
    store.models.add(new_version(term="a\0b", estimate="2+1.1j"), None)
    assert store.models.get("m").coefficients[0].term == "a\0b"
    rows = each_new_site.sql("SELECT term, estimate, estimate_imaginary FROM coefficients")
    assert rows == [("a\ufffdb", 2, 1.1)]


def test_deleting_a_model_leaves_no_rows_and_frees_no_number(each_new_site, store):
    store.models.add(new_version(), None)
    store.models.delete("m")
    for table in ("versions", "model_parts", "coefficients", "metrics", "aliases", "alias_changes"):
        assert each_new_site.sql(f"SELECT * FROM {table}") == []
    assert store.models.add(new_version(), None) == 2


def test_a_write_that_fails_midway_leaves_nothing(each_new_site, store):
    store.models.add(new_version(), Ticket("key", "request"))
    with pytest.raises(Repeated):  # Found only after the version has been written.
        store.models.add(new_version(), Ticket("key", "request"))
    assert each_new_site.sql("SELECT version FROM versions") == [(1,)]
    assert store.models.add(new_version(), None) == 2

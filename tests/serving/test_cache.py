import asyncio

import pytest
from pydantic import TypeAdapter

from service.errors import NotFound
from service.limits import Limits
from service.model.storage.codec import encode
from service.serving.cache import ModelCache
from service.training.imports import ImportRequest, import_model
from tests.support.client import problem
from tests.support.stored import new_version


@pytest.fixture
def add(site):
    request = TypeAdapter(ImportRequest).validate_python({"name": "m", "target": "y", "coefficients": {"x": 1}})
    encoded = encode(import_model(request, Limits()))
    return lambda name: site.store.models.add(new_version(name, encoded), None)


def test_the_least_recently_used_model_makes_room(site, add):
    async def scenario():
        measuring = ModelCache(site.store, 1 << 30)
        await measuring.load("a")
        cache = ModelCache(site.store, 2 * measuring.nbytes)
        await cache.refresh()
        for name in "abac":
            assert (cache.get(name) or await cache.load(name)).name == name
        assert [name for name in "abc" if cache.get(name)] == ["a", "c"]
        assert cache.nbytes == 2 * measuring.nbytes

    for name in "abc":
        add(name)
    asyncio.run(scenario())


def test_a_superseded_version_goes_unless_it_is_asked_for_by_number(site, add):
    async def scenario():
        cache, held = ModelCache(site.store, 1 << 30), []
        for references in (["m", "m@1"], ["m", "m@1"], ["m"], ["m"]):
            add("m")
            await cache.refresh()
            for reference in references:
                await cache.load(reference)
            held.append(len(cache))
        assert held == [1, 2, 2, 1]

    asyncio.run(scenario())


def test_simultaneous_misses_share_one_load(site, add):
    async def scenario():
        cache = ModelCache(site.store, 1 << 30)
        loaded = await asyncio.gather(*(cache.load(reference) for reference in ["m", "m@1", "m@live"] * 3))
        assert len({id(entry.predictor) for entry in loaded}) == 1

    add("m")
    asyncio.run(scenario())


def test_a_stale_alias_to_a_deleted_version_is_no_error(site, add):
    async def scenario():
        cache = ModelCache(site.store, 1 << 30)
        await cache.refresh()
        add("m")
        site.store.models.delete("m@1")
        assert (await cache.load("m")).version == 2
        site.store.models.delete("m")
        await cache.refresh()
        with pytest.raises(NotFound):
            await cache.load("m@2")

    add("m")
    asyncio.run(scenario())


def test_a_fit_that_the_cache_could_not_hold_is_refused(site):
    api, table = site.serve(cache_bytes=100_000).api, {"x": range(10_000), "y": range(10_000)}
    assert "FITLINE_CACHE_BYTES" in problem(api.try_fit(table, "y", solver="knn"), 422, "model_too_large")
    assert api.fit(table, "y")["version"] == 1

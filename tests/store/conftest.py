import pytest


@pytest.fixture
def store(each_new_site):
    return each_new_site.store

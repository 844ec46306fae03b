from contextlib import closing

import pytest

from tests.support.object_store import ObjectStore, SiteWithStore


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with closing(ObjectStore(tmp_path_factory.mktemp("s3"))) as store:
        yield store


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    """The folder whose files may be registered."""
    folder = tmp_path_factory.mktemp("files").resolve() / "warehouse"
    folder.mkdir()
    return folder


@pytest.fixture(scope="session")
def scaled_site(tmp_path_factory, s3, warehouse):
    """One server, with its datasets in the object store."""
    settings = {
        "dataset_url": f"s3://{s3.bucket}/datasets",
        "register_prefixes": f"{warehouse}, s3://{s3.bucket}/warehouse/",
    }
    with closing(SiteWithStore(s3.relay.port, tmp_path_factory.mktemp("scaled"), **settings)) as site:
        site.serve()
        yield site


@pytest.fixture(scope="session")
def scaled_api(scaled_site):
    return scaled_site.processes[0].api

import pytest

from service.cli import check_exposure
from service.errors import Invalid
from service.settings import Settings


def test_only_loopback_is_allowed_without_a_working_key(site):
    store, keyless = site.store, Settings(api_key=None)
    assert check_exposure("127.0.0.1", keyless, store)
    assert check_exposure("::1", keyless, store)
    assert not check_exposure("0.0.0.0", Settings(api_key="secret"), store)
    key_id, _ = store.keys.create("", "predict", None)
    assert not check_exposure("0.0.0.0", keyless, store)
    store.keys.revoke(key_id)
    for address in ("0.0.0.0", "::"):
        with pytest.raises(Invalid, match="fitline keys create"):
            check_exposure(address, keyless, store)


@pytest.mark.parametrize(("setting", "value"), [("cache_bytes", "lots"), ("database_url", "me:hunter2")])
def test_a_bad_setting_is_named_and_not_echoed(site, setting, value):
    result = site.run("migrate", **{setting: value})
    assert result.returncode == 1
    assert result.stderr.startswith(f"fitline: FITLINE_{setting.upper()}")
    assert value not in result.stderr

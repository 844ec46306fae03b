import re
from pathlib import Path

from service.settings import Settings


def test_the_manual_lists_exactly_the_settings_with_their_defaults():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    documented = dict(re.findall(r"^\| `FITLINE_(\w+)` \| `?([^`|]*?)`? \|", page, re.MULTILINE))
    assert documented == {
        name.upper(): "unset" if field.default is None else str(field.default).lower()
        for name, field in Settings.model_fields.items()
    }

import pytest

from retinue.models.presets import PRESETS


@pytest.fixture(autouse=True)
def no_vendors_variables(monkeypatch):
    for preset in PRESETS.values():
        for name in filter(None, (*preset.key_variables, preset.url_variable)):
            monkeypatch.delenv(name, raising=False)

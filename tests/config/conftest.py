import pytest

from retinue import ConfigFile, import_config
from retinue.config.loading import load


@pytest.fixture
def bring(tmp_path):
    def bring(source):
        file = ConfigFile(tmp_path / "home" / "config.yaml")
        report = import_config(str(source), file)
        file.save()
        return load(file.path), "\n".join([*report.left, *report.notes])

    return bring

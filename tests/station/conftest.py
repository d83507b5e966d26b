import json

import pytest

from tests.station import plugin
from vla_drivers.rig import load_rig


@pytest.fixture
def own_rig(tmp_path, monkeypatch):
    """Installs the plugin as pip would, and makes rigs that name it."""
    (info := tmp_path / "site/acme-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[vla.drivers]\nacme = tests.station.plugin:open_arm\n")
    monkeypatch.syspath_prepend(info.parent)

    def make(**changes):
        (tmp_path / "acme.yaml").write_text(json.dumps({"extends": "sim-panda", "driver": "acme", **changes}))
        return load_rig(str(tmp_path / "acme.yaml"))

    yield make
    while plugin.tables:
        plugin.tables.pop().world.close()

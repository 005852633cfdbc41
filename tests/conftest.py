import importlib
import itertools
import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import uat
from uat.sweep.devices import has_driver

if not (has_driver() and importlib.import_module("torch").cuda.is_available()):
    os.environ.setdefault("TRITON_INTERPRET", "1")  # Triton reads this when it is imported

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis would also draw on the constants of whatever modules are loaded, which depends on the order of the tests.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture
def run(tmp_path):
    """Run overrides, given as text, in a new folder. The table gains each trial's `folder`."""
    folders = (tmp_path / f"sweep{number}" for number in itertools.count())

    def run_overrides(text, *more, out=None):
        out = out or next(folders)
        table = uat.run(["report=false", "progress=false", "device=cpu", *text.split(), *more], out)
        return table.assign(folder=[out / name for name in table.trial])

    return run_overrides


def pytest_collection_modifyitems(items):
    """Those that ask for more time go first, so that no core waits for them at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))

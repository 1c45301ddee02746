import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline: the first example of a test may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def graph_cache(tmp_path_factory):
    """Networks made by tests stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HINGEBOX_CACHE", str(tmp_path_factory.mktemp("graphs")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("HINGEBOX_TEST_DATA")
    if not folder:
        pytest.skip("HINGEBOX_TEST_DATA is not set")
    return Path(folder).resolve()
